"""`report.html`: one page that opens offline."""

import base64
import io
from pathlib import Path

from PIL import Image

from robustlab.evaluation.results import Results
from robustlab.report.gallery import galleries
from robustlab.report.layout import (
    accuracy_table,
    certificate_table,
    describe_data,
    distance_table,
    panel_tables,
    worst_case_table,
)
from robustlab.report.pictures import figures, plots, save_figure
from robustlab.report.tables import html_text
from robustlab.runtime.files import write_text


def _inline(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def save_page(results: Results, folder: Path, title: str) -> None:
    """Write `report.html`, and beside it each of our plots as a PDF."""
    drawn = figures(results)
    for name, figure in drawn.items():
        save_figure(figure, folder / f"{name.lower().replace(',', '').replace(' ', '-')}.pdf")
    page = html_text(
        "report.html",
        inline=_inline,
        title=title,
        data=describe_data(results),
        results=results,
        worst=worst_case_table(results),
        accuracy=accuracy_table(results),
        distances=distance_table(results),
        certificates=certificate_table(results),
        panels=panel_tables(results),
        plots=plots(results, drawn),
        galleries=galleries(results),
    )
    write_text(folder / "report.html", page)
