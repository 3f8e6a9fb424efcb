"""Results as SVG: for each row, a bar for each subject's median and a dot for each round."""
from xml.sax.saxutils import escape

import table

WIDTH, BARS_LEFT, BARS_WIDTH, LINE = 760, 130, 540, 20
FIRST_COLOUR, OTHER_COLOUR = "#4c8fd6", "#b4bcc6"


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def bar(y, subject, summary, scale, colour):
    yield text(BARS_LEFT - 8, y, subject, 'text-anchor="end"')
    yield (f'<rect x="{BARS_LEFT}" y="{y - 12}" width="{summary["median"] * scale:.1f}" '
           f'height="15" fill="{colour}"/>')
    for value in summary["rounds"]:
        yield f'<circle cx="{BARS_LEFT + value * scale:.1f}" cy="{y - 4.5}" r="2"/>'
    yield text(BARS_LEFT + summary["most"] * scale + 8, y, table.number(summary["median"]))


def suite(name, rows):
    shapes, y = [], 0
    for row in (row for row in rows if row["subjects"]):
        figure = row["figures"][0]
        summaries = {subject: figures[figure] for subject, figures in row["subjects"].items()}
        scale = BARS_WIDTH / (max(summary["most"] for summary in summaries.values()) or 1)
        y += LINE + 8
        shapes.append(text(10, y, f"{row['work']} ({table.heading(figure)})", 'font-weight="bold"'))
        for index, (subject, summary) in enumerate(summaries.items()):
            y += LINE
            shapes.extend(bar(y, subject, summary, scale, OTHER_COLOUR if index else FIRST_COLOUR))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        f'<title>{escape(name)}</title><rect width="100%" height="100%" fill="#fff"/>',
        *shapes, "</svg>\n"])
