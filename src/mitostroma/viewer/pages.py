"""The HTML pages, and the scripts and styles that they load."""

import base64
import hashlib
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from starlette.responses import HTMLResponse
from xstatic.pkg import leaflet

from mitostroma.classes import Cell, Tissue
from mitostroma.measure.columns import MEASUREMENTS
from mitostroma.report.colors import COLORS, DASHES, HATCH_ANGLES, NOT_INVASIVE
from mitostroma.results.result import Result
from mitostroma.review.signatures import VERDICTS
from mitostroma.viewer.cohort import STAGES
from mitostroma.viewer.library import Library

STATIC = Path(__file__).with_name("static")
# Not left to `mimetypes`: the Windows registry may call a script plain text, which browsers then refuse.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
ASSETS = {
    **{path.name: path for path in sorted(STATIC.iterdir()) if path.suffix in MEDIA_TYPES},
    "leaflet.js": Path(leaflet.BASE_DIR, "leaflet-src.esm.js"),
    "leaflet.css": Path(leaflet.BASE_DIR, "leaflet.css"),
}
# With the undecided figures' cyan, these differ in hue and in lightness, and their rings in width.
VERDICT_COLORS = {"Confirmed": (255, 225, 0), "Rejected": (25, 25, 25)}


class Pages:
    def __init__(self, token: str, library: Library) -> None:
        self._token = token
        # Modules import each other by plain names, and this map adds the token.
        scripts = [f"/static/{name}" for name in ASSETS if name.endswith(".js")]
        import_map = htmlsafe_json_dumps({"imports": {path: self.url(path) for path in scripts}})
        digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
        self._policy = (
            f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; "
            "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'"
        )
        self._environment = Environment(
            loader=PackageLoader("mitostroma.viewer"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._environment.globals |= {
            "url": self.url,
            "result_url": self.result_url,
            "import_map": import_map,
            "library": library,
            "reading": library.reading,
            "declared": MEASUREMENTS,
            "stages": STAGES,
            "verdicts": VERDICTS,
            "tissues": Tissue.rows(),
            "cell_classes": Cell.rows(),
            "lesions": NOT_INVASIVE,
            "dashes": DASHES,
            "hatch_angles": HATCH_ANGLES,
            "colors": {name: f"#{bytes(rgb).hex()}" for name, rgb in (COLORS | VERDICT_COLORS).items()},
        }

    def url(self, path: str) -> str:
        return f"{path}?token={self._token}"

    def result_url(self, result: Result, part: str = "") -> str:
        return self.url(f"/results/{quote(result.folder.name, errors='replace')}/{part}")

    def render(self, template: str, *, status: int = 200, **values: object) -> HTMLResponse:
        page = self._environment.get_template(template).render(values)
        # A file name need not be valid Unicode.
        return HTMLResponse(page.encode(errors="replace"), status, {"Content-Security-Policy": self._policy})
