"""The HTML pages, and the scripts and styles that they load."""

import base64
import hashlib
from pathlib import Path
from urllib.parse import quote

from jinja2 import PackageLoader
from jinja2.utils import htmlsafe_json_dumps
from starlette.responses import HTMLResponse
from xstatic.pkg import leaflet

from mitostroma.classes import Cell
from mitostroma.report.colors import NOT_INVASIVE
from mitostroma.report.templating import TEMPLATES
from mitostroma.results.result import Result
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
        self._environment = TEMPLATES.overlay(loader=PackageLoader("mitostroma.viewer"))
        self._environment.globals = TEMPLATES.globals | {
            "url": self.url,
            "result_url": self.result_url,
            "import_map": import_map,
            "library": library,
            "reading": library.reading,
            "stages": STAGES,
            "cell_classes": Cell.rows(),
            "lesions": {row.key: row.title for row in NOT_INVASIVE},
        }

    def url(self, path: str) -> str:
        return f"{path}?token={self._token}"

    def result_url(self, result: Result, part: str = "") -> str:
        return self.url(f"/results/{quote(result.folder.name, errors='replace')}/{part}")

    def render(self, template: str, *, status: int = 200, **values: object) -> HTMLResponse:
        page = self._environment.get_template(template).render(values)
        # A file name need not be valid Unicode.
        return HTMLResponse(page.encode(errors="replace"), status, {"Content-Security-Policy": self._policy})
