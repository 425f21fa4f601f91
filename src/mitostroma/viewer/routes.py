"""Every address that the viewer answers. Plain methods run on Starlette's threads."""

import base64
import hashlib
import io
import json
from collections import Counter
from pathlib import Path
from urllib.parse import quote

import numpy as np
from jinja2 import PackageLoader
from jinja2.utils import htmlsafe_json_dumps
from PIL import Image
from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp
from xstatic.pkg import leaflet

from mitostroma.classes import Cell
from mitostroma.errors import MitostromaError
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.report.colors import NOT_INVASIVE
from mitostroma.report.templating import TEMPLATES
from mitostroma.results.crops import OVERVIEW, encode_jpeg
from mitostroma.results.folder import REPORT
from mitostroma.results.output import CASES, SUMMARY
from mitostroma.review.log import Action, Position
from mitostroma.slides import GLASS
from mitostroma.strict import describe_faults
from mitostroma.viewer import cohort, tiles
from mitostroma.viewer.access import Access
from mitostroma.viewer.blind import Json, blinded
from mitostroma.viewer.library import Library
from mitostroma.viewer.opened import OpenResult, Snapshot
from mitostroma.viewer.state import describe_outlines, describe_state

STATIC = Path(__file__).with_name("static")
# Not left to `mimetypes`: the Windows registry may call a script plain text, which browsers then refuse.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
ASSETS = {
    **{path.name: path for path in sorted(STATIC.iterdir()) if path.suffix in MEDIA_TYPES},
    "leaflet.js": Path(leaflet.BASE_DIR, "leaflet-src.esm.js"),
    "leaflet.css": Path(leaflet.BASE_DIR, "leaflet.css"),
}
THUMBNAIL_PX = 160
ACTION: TypeAdapter[Action] = TypeAdapter(Action)
POSITION, SCALE = TypeAdapter(Position), TypeAdapter(float)
# The page puts what a picture depends on into its address.
CACHED = {"Cache-Control": "private, max-age=3600"}
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def build_app(library: Library, access: Access) -> ASGIApp:
    site = Site(library, access.token)
    routes = [
        Route("/", site.cohort_page),
        Route("/static/{name}", site.asset),
        Route("/results/{name}/", site.slide_page),
        Route("/results/{name}/thumbnail", site.thumbnail),
        Route("/results/{name}/tiles/{layer}/{level:int}/{column:int}/{row:int}", site.tile),
        Route("/results/{name}/crop", site.crop),
        Route("/results/{name}/outlines", site.outlines),
        Route("/results/{name}/state", site.state),
        Route("/results/{name}/actions", site.take_action, methods=["POST"]),
    ]
    if not library.reading.is_blind:  # these files hold the automatic measurements, and the first reader's
        routes += [Route(f"/{name}", site.table) for name in (SUMMARY, CASES)]
        routes.append(Route("/results/{name}/report.html", site.report))
    handlers = dict.fromkeys([HTTPException, MitostromaError, OSError, ValidationError], site.explain)
    return BaseHTTPMiddleware(Starlette(routes=routes, exception_handlers=handlers), access.guard)


class Site:
    def __init__(self, library: Library, token: str) -> None:
        self._library, self._token, self._is_blind = library, token, library.reading.is_blind
        # Modules import each other by plain names, and this map adds the token.
        scripts = [f"/static/{name}" for name in ASSETS if name.endswith(".js")]
        import_map = htmlsafe_json_dumps({"imports": {path: self._url(path) for path in scripts}})
        digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
        self._policy = (
            f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; "
            "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'"
        )
        self._environment = TEMPLATES.overlay(loader=PackageLoader("mitostroma.viewer"))
        self._environment.globals = TEMPLATES.globals | {
            "url": self._url,
            "path_of": lambda result: f"/results/{quote(result.folder.name, errors='replace')}/",
            "import_map": import_map,
            "library": library,
            "reading": library.reading,
            "stages": cohort.STAGES,
            "cell_classes": Cell.rows(),
            "lesions": {row.key: row.title for row in NOT_INVASIVE},
        }

    def explain(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, message = error.status_code, error.detail
        elif isinstance(error, ValidationError):
            status, message = 422, f"That cannot be done ({describe_faults(error)})."
        else:  # the page tries again after a 503, such as for a full disk
            status, message = 503 if isinstance(error.__cause__ or error, OSError) else 409, str(error)
        if "text/html" in request.headers.get("accept", ""):
            return self._page("problem.html", status=status, message=message)
        return PlainTextResponse(message.encode(errors="replace"), status)

    def cohort_page(self, _: Request) -> Response:
        results = self._library.results()
        heads = list(cohort.groups(results, is_blind=self._is_blind))
        return self._page(
            "cohort.html",
            heads=heads,
            rows=[row for head in heads for row in head.slides or [head]],
            columns=cohort.columns(is_blind=self._is_blind),
            plots=cohort.histograms(heads),
            name_counts=Counter(result.slide for result in results),
        )

    def table(self, request: Request) -> Response:
        if problem := self._library.finish() or self._library.catch_up():
            raise HTTPException(409, problem)
        name = request.url.path.removeprefix("/")
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(_own_file(self._library.out, name), headers=headers, media_type="text/csv")

    def asset(self, request: Request) -> Response:
        if (path := ASSETS.get(request.path_params["name"])) is None:
            raise HTTPException(404)
        return Response(path.read_bytes(), headers=CACHED, media_type=MEDIA_TYPES[path.suffix])

    def slide_page(self, request: Request) -> Response:
        (opened := self._opened(request)).reopen()
        return self._page("slide.html", result=opened.snapshot().result, tiles=tiles)

    def report(self, request: Request) -> Response:
        if problem := (opened := self._opened(request)).export():
            raise HTTPException(409, problem)
        headers = {"Content-Security-Policy": REPORT_POLICY}
        return Response(_own_file(opened.folder.path, REPORT), headers=headers, media_type="text/html")

    def thumbnail(self, request: Request) -> Response:
        image = _overview(self._library.folder(request.path_params["name"]).path)
        image.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
        return _jpeg(np.asarray(image))

    def tile(self, request: Request) -> Response:
        shown = (opened := self._opened(request)).latest()
        run, findings, bounds_um = shown.result.run, shown.measured.findings, shown.result.overview_bounds_um
        layer, level, column, row = (request.path_params[key] for key in ("layer", "level", "column", "row"))
        side, span_px = tiles.TILE_PX, tiles.TILE_PX << min(level, tiles.MAX_LEVEL)
        if level > tiles.MAX_LEVEL or column * span_px > run.width_px or row * span_px > run.height_px:
            raise HTTPException(404)
        box, mpp = PixelBox(column * side, row * side, side, side), run.mpp * 2**level
        if layer == "tissue":
            return Response(tiles.label_tile(findings.labels, box, mpp), 200, CACHED, "image/png")
        if layer == "density" and not self._is_blind:
            return Response(tiles.density_tile(shown.density, box, mpp), media_type="image/png")
        if layer == "cells" and not self._is_blind:
            return Response(shown.cells.tile(box, mpp, is_finest=level == 0), 200, CACHED, "image/png")
        if layer != "slide" or bounds_um is None:
            raise HTTPException(404)
        if not isinstance(slide := opened.slide(), str):
            return _jpeg(slide.read_marked(box, mpp)[0], CACHED)
        overview = tiles.Overlay(np.asarray(_overview(shown.result.files)), bounds_um)  # the slide is missing
        return _jpeg(overview.under(box, mpp, fill=GLASS))

    def crop(self, request: Request) -> Response:
        point_um = POSITION.validate_python([request.query_params.get(axis) for axis in "xy"])
        if (jpeg := self._opened(request).crop(point_um)) is None:
            raise HTTPException(404, "This picture was not kept, and the slide is missing.")
        return Response(jpeg, 200, CACHED, "image/jpeg")

    def outlines(self, request: Request) -> Response:
        return _json(describe_outlines(self._opened(request).snapshot().measured))

    def state(self, request: Request) -> Response:
        """Tabs ask every few seconds, and get nothing if they name the current version."""
        state = self._state(opened := self._opened(request), opened.snapshot())
        is_known = request.query_params.get("known") == state["version"]
        return Response(status_code=204) if is_known else _json(state)

    async def take_action(self, request: Request) -> Response:
        action, query = ACTION.validate_json(await request.body()), request.query_params

        def take() -> Response:
            opened, mpp = self._opened(request), SCALE.validate_python(query.get("mpp"))
            after = opened.apply(action, seen_revision=query.get("revision"), seen_mpp=mpp)
            is_logged = any(step.id == action.id for step in after.measured.review.actions)
            return _json(self._state(opened, after) | {"is_logged": is_logged})

        return await run_in_threadpool(take)

    def _url(self, path: str) -> str:
        return f"{path}?token={self._token}"

    def _page(self, template: str, *, status: int = 200, **values: object) -> HTMLResponse:
        page = self._environment.get_template(template).render(values)
        # A file name need not be valid Unicode.
        return HTMLResponse(page.encode(errors="replace"), status, {"Content-Security-Policy": self._policy})

    def _opened(self, request: Request) -> OpenResult:
        return self._library.open(request.path_params["name"])

    def _state(self, opened: OpenResult, snapshot: Snapshot) -> Json:
        described = describe_state(snapshot, opened.warnings(snapshot))
        return blinded(described) if self._is_blind else described


def _jpeg(rgb: Rgb, headers: dict[str, str] | None = None) -> Response:
    """Chromatin is judged on these pixels, and the network between us and the browser costs nothing."""
    return Response(encode_jpeg(rgb, quality=92, subsampling="4:4:4"), 200, headers, "image/jpeg")


def _json(content: object) -> Response:
    """Escaped to ASCII, unlike Starlette's own, since a file name need not be valid Unicode."""
    return Response(json.dumps(content, separators=(",", ":")), media_type="application/json")


def _overview(folder: Path) -> Image.Image:
    return Image.open(io.BytesIO(_own_file(folder, OVERVIEW)), formats=["JPEG"])


def _own_file(folder: Path, name: str) -> bytes:
    """We write no links, so one in a folder that came from elsewhere is not followed."""
    path = folder / name
    if path.is_symlink() or not path.is_file():
        raise HTTPException(404, f"{path} is missing. Run the analysis again to write it.")
    return path.read_bytes()
