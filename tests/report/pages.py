"""Reading a rendered report without a browser."""

import html
import json
import re


def refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON, and would stop the page's script")


class Page:
    def __init__(self, source: str) -> None:
        self.markup = source[source.index("<body>") : source.index("</main>")]
        self.sections = re.findall(r'<section id="([^"]+)"', self.markup)
        self.charts, self.tables = {}, {}
        for title, body in re.findall(
            r"<figcaption>(.*?)</figcaption>(.*?)</figure>", self.markup, re.S
        ):
            if figure := re.search(r'class="figure">(.*?)</script>', body, re.S):
                self.charts[html.unescape(title)] = json.loads(figure[1], parse_constant=refuse)
            else:
                self.tables[html.unescape(title)] = [
                    [
                        html.unescape(cell)
                        for cell in re.findall(r"<t[dh]\b[^>]*>(.*?)</t", row, re.S)
                    ]
                    for row in re.findall(r"<tr>(.*?)</tr>", body, re.S)
                ]
        self.widgets = {
            name: json.loads(data, parse_constant=refuse)
            for name, data in re.findall(r'id="(\w+)-data">(.*?)</script>', self.markup, re.S)
        }

    def text(self, anchor: str) -> str:
        """The words of the answer or of one section."""
        part = re.search(rf'id="{anchor}">(.*?)</(?:section|header)>', self.markup, re.S)[1]
        words = re.sub(r"<script.*?</script>|<[^>]+>", " ", part, flags=re.S)
        return " ".join(html.unescape(words).split())

    def column(self, name: str) -> list[str]:
        board = self.widgets["leaderboard"]
        index = [column["name"] for column in board["columns"]].index(name)
        return [row["cells"][index] for row in board["rows"]]

    def trace(self, title: str, name: str) -> dict:
        return next(trace for trace in self.charts[title]["data"] if trace.get("name") == name)
