"""`report.html`: one page that opens offline."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image

from robustlab.evaluation.results import Results
from robustlab.files import write_text
from robustlab.report.pictures import accuracy_against_eps, galleries
from robustlab.report.tables import accuracy_table, describe_data, panel_tables, worst_case_table


def _inline(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def save_page(results: Results, folder: Path, title: str) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("robustlab.report", "."), autoescape=True)
    templates.filters["inline"] = _inline
    page = templates.get_template("report.html").render(
        title=title,
        data=describe_data(results),
        results=results,
        worst=worst_case_table(results),
        accuracy=accuracy_table(results),
        panels=panel_tables(results),
        plot=accuracy_against_eps(results),
        galleries=galleries(results),
    )
    write_text(folder / "report.html", page)
