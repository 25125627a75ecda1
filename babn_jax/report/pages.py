"""Self-contained HTML pages. Jinja escapes every value, so users' names stay text."""

import base64
import io
from pathlib import Path
from typing import Any

from PIL import Image

from babn_jax.files import write_bytes


def write_page(path: Path, template: str, **values: Any) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("babn_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda value, digits=1: (
        "n/a" if value is None else f"{value:.{digits}%}"
    )
    environment.filters["number"] = lambda value, style=".3f": format(value, style)
    environment.filters["name"] = lambda text: (
        text if len(text) <= 100 else f"{text[:30]}…{text[-69:]}"
    )
    write_bytes(path, environment.get_template(template).render(values).encode(errors="replace"))


def embed(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embed_picture(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return embed(buffer.getvalue(), "jpeg")
