"""Every address that the viewer answers. Plain functions run on Starlette's threads."""

import io
import json
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from mitostroma.errors import MitostromaError
from mitostroma.results.crops import CROP_UM, OVERVIEW
from mitostroma.results.folder import REPORT
from mitostroma.results.output import CASES, SUMMARY
from mitostroma.review import Action
from mitostroma.review.steps import Position
from mitostroma.strict import describe_faults
from mitostroma.viewer import cohort, density, plots, tiles
from mitostroma.viewer.access import Access, Guard
from mitostroma.viewer.blind import Json, blinded
from mitostroma.viewer.library import Library
from mitostroma.viewer.opened import OpenResult, Snapshot
from mitostroma.viewer.outlines import describe_outlines
from mitostroma.viewer.pages import ASSETS, MEDIA_TYPES, Pages
from mitostroma.viewer.state import describe_state, version_of

THUMBNAIL_PX = 160
ACTION: TypeAdapter[Action] = TypeAdapter(Action)
POSITION, SCALE = TypeAdapter(Position), TypeAdapter(float)
ORDER: TypeAdapter[list[str] | None] = TypeAdapter(list[str] | None)
# The page puts what a picture depends on into its address.
CACHED = {"Cache-Control": "private, max-age=3600"}
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def build_app(library: Library, access: Access) -> Starlette:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[dict[str, object]]:
        threading.Thread(target=library.catch_up).start()
        yield {"library": library, "pages": Pages(access.token, library)}
        await run_in_threadpool(library.finish)

    routes = [
        Route("/", cohort_page),
        Route("/static/{name}", asset),
        Route("/results/{name}/", slide_page),
        Route("/results/{name}/next", next_slide, methods=["POST"]),
        Route("/results/{name}/thumbnail", thumbnail),
        Route("/results/{name}/tiles/{layer}/{level:int}/{column:int}/{row:int}", tile),
        Route("/results/{name}/crop", crop),
        Route("/results/{name}/outlines", outlines),
        Route("/results/{name}/state", state),
        Route("/results/{name}/actions", take_action, methods=["POST"]),
    ]
    if not library.reading.is_blind:  # these files hold the automatic figures, and the first reader's
        routes += [Route(f"/{name}", table) for name in (SUMMARY, CASES)]
        routes.append(Route("/results/{name}/report.html", report))
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, access)],
        exception_handlers=dict.fromkeys([HTTPException, MitostromaError, OSError, ValidationError], explain),
        lifespan=lifespan,
    )


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, ValidationError):
        status, message = 422, f"That cannot be done ({describe_faults(error)})."
    elif isinstance(error.__cause__ or error, OSError):  # such as a full disk: the page tries again
        status, message = 503, str(error)
    else:
        status, message = 409, str(error)
    if "text/html" in request.headers.get("accept", ""):
        return _pages(request).render("problem.html", status=status, message=message)
    return PlainTextResponse(message.encode(errors="replace"), status)


def cohort_page(request: Request) -> Response:
    results, is_blind = _library(request).results(), _library(request).reading.is_blind
    groups = list(cohort.groups(results, is_blind=is_blind))
    return _pages(request).render(
        "cohort.html",
        groups=groups,
        rows=[row for group in groups for row in group.slides],
        columns=cohort.columns(is_blind=is_blind),
        plots=plots.histograms([group.head for group in groups]),
        repeated_names=cohort.repeated_names(results),
    )


def table(request: Request) -> Response:
    library, name = _library(request), request.url.path.removeprefix("/")
    if problem := library.finish():
        raise HTTPException(409, problem)
    library.catch_up()
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(_own_file(library.out, name), headers=headers, media_type="text/csv")


def asset(request: Request) -> Response:
    if (path := ASSETS.get(request.path_params["name"])) is None:
        raise HTTPException(404)
    return Response(path.read_bytes(), headers=CACHED, media_type=MEDIA_TYPES[path.suffix])


def slide_page(request: Request) -> Response:
    opened = _opened(request)
    result = opened.snapshot().result
    opened.exporter.after(0)
    return _pages(request).render("slide.html", result=result, crop_um=CROP_UM, density=density)


async def next_slide(request: Request) -> Response:
    """Take the folders as the first page last listed them, and return the address to go on with."""
    order, library, pages = ORDER.validate_json(await request.body()), _library(request), _pages(request)

    def find() -> Response:
        names = order or [result.folder.name for result in cohort.in_order(library.results())]
        at = names.index(current) if (current := request.path_params["name"]) in names else len(names)
        result = library.first_to_review(names[at + 1 :] + names[:at])
        return _json(pages.result_url(result) if result else pages.url("/"))

    return await run_in_threadpool(find)


def report(request: Request) -> Response:
    opened = _opened(request)
    opened.exporter.now()
    if opened.exporter.problem:
        raise HTTPException(409, opened.exporter.problem)
    headers = {"Content-Security-Policy": REPORT_POLICY}
    return Response(_own_file(opened.folder.path, REPORT), headers=headers, media_type="text/html")


def thumbnail(request: Request) -> Response:
    image = _overview(_library(request).folder(request.path_params["name"]).path)
    image.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
    return Response(tiles.encode_jpeg(np.asarray(image)), media_type="image/jpeg")


def tile(request: Request) -> Response:
    opened = _opened(request)
    snapshot = opened.latest()
    run = snapshot.result.run
    layer, level, column, row = (request.path_params[key] for key in ("layer", "level", "column", "row"))
    span_px = tiles.TILE_PX << min(level, tiles.MAX_LEVEL)
    if level > tiles.MAX_LEVEL or column * span_px > run.width_px or row * span_px > run.height_px:
        raise HTTPException(404)
    wanted = tiles.Tile.at(level, column, row, slide_mpp=run.mpp)
    if layer == "tissue":
        return Response(
            tiles.label_tile(snapshot.measurement.findings.labels, wanted), 200, CACHED, "image/png"
        )
    if layer == "density" and not _library(request).reading.is_blind:
        return Response(density.density_tile(snapshot.density, wanted), media_type="image/png")
    if layer == "cells" and not _library(request).reading.is_blind:
        return Response(snapshot.cells.tile(wanted, is_finest=level == 0), 200, CACHED, "image/png")
    if layer != "slide":
        raise HTTPException(404)
    if not isinstance(slide := opened.slide(), str):
        return Response(tiles.slide_tile(slide, wanted), 200, CACHED, "image/jpeg")
    assert snapshot.result.overview_bounds_um is not None
    overview = tiles.Picture(np.asarray(_overview(snapshot.result.files)), snapshot.result.overview_bounds_um)
    return Response(tiles.slide_tile(overview, wanted), media_type="image/jpeg")


def crop(request: Request) -> Response:
    point_um = POSITION.validate_python([request.query_params.get(axis) for axis in "xy"])
    if (jpeg := _opened(request).crop(point_um)) is None:
        raise HTTPException(404, "This figure was not kept, and the slide is missing.")
    return Response(jpeg, 200, CACHED, "image/jpeg")


def outlines(request: Request) -> Response:
    return _json(describe_outlines(_opened(request).snapshot().measurement))


def state(request: Request) -> Response:
    """Tabs ask every few seconds, and get nothing if they name the current version."""
    opened = _opened(request)
    snapshot = opened.snapshot()
    if request.query_params.get("known") == version_of(snapshot, opened.warnings()):
        return Response(status_code=204)
    return _json(_state(request, snapshot))


async def take_action(request: Request) -> Response:
    action = ACTION.validate_json(await request.body())
    revision, mpp = (
        request.query_params.get("revision"),
        SCALE.validate_python(request.query_params.get("mpp")),
    )

    def take() -> Response:
        after = _opened(request).apply(action, seen_revision=revision, seen_mpp=mpp)
        is_logged = any(step.id == action.id for step in after.measurement.review.actions)
        return _json(_state(request, after) | {"is_logged": is_logged})

    return await run_in_threadpool(take)


def _library(request: Request) -> Library:
    return request.state.library


def _pages(request: Request) -> Pages:
    return request.state.pages


def _opened(request: Request) -> OpenResult:
    return _library(request).open(request.path_params["name"])


def _state(request: Request, snapshot: Snapshot) -> Json:
    described = describe_state(snapshot, _opened(request).warnings())
    return blinded(described) if _library(request).reading.is_blind else described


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
