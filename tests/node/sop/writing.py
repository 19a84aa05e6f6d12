"""Write Word files for tests, and note what a reader of each should find in it."""

import io

import docx
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.shared import Pt

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
NAMESPACES = (
    f'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="{OFFICE}" '
    'xmlns:v="urn:schemas-microsoft-com:vml"'
)


def xml(text):
    tag = text[1:].replace(">", " ").split()[0]
    return parse_xml(text.replace(tag, f"{tag} {NAMESPACES}", 1))


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


class Draft:
    def __init__(self, font="Liberation Sans", size=11):
        self.file = docx.Document()
        self.file.core_properties.author = self.file.core_properties.comments = ""
        for style in self.file.styles:
            for fonts in style.element.xpath(".//w:rFonts"):
                fonts.getparent().remove(fonts)
        fonts = f'<w:rFonts w:ascii="{font}" w:hAnsi="{font}" w:eastAsia="{font}" />'
        self.file.styles["Normal"].element.get_or_add_rPr().append(xml(fonts))
        self.file.styles["Normal"].font.size = Pt(size)
        self.expected = {"steps": [], "rows": [], "conditions": [], "left_out": []}
        self._lists = 100
        self._notes = []

    def heading(self, text, level=1):
        return self.file.add_heading(text, level)

    def text(self, text, bold=None, size=None, style=None):
        paragraph = self.file.add_paragraph(style=style)
        added = paragraph.add_run(text)
        added.bold, added.font.size = bold, size and Pt(size)
        return paragraph

    def raw(self, text):
        self.file.element.body.sectPr.addprevious(xml(text))

    def scheme(self, *levels):
        """A list definition from (format, pattern) pairs. Gives the id of its first list."""
        self._lists += 1
        body = "".join(
            f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{form}"/>'
            f'<w:lvlText w:val="{text}"/><w:pPr><w:ind w:left="{560 * (depth + 1)}" w:hanging="480"/></w:pPr>'
            "</w:lvl>"
            for depth, (form, text) in enumerate(levels)
        )
        scheme = xml(f'<w:abstractNum w:abstractNumId="{self._lists}">{body}</w:abstractNum>')
        self.file.part.numbering_part.element.insert(0, scheme)
        return self.list_of(self._lists, key=self._lists)

    def list_of(self, scheme, start=None, key=None):
        self._lists += key is None
        restart = f'<w:lvlOverride w:ilvl="0"><w:startOverride w:val="{start}"/></w:lvlOverride>'
        body = f'<w:abstractNumId w:val="{scheme}"/>{restart if start else ""}'
        self.file.part.numbering_part.element.append(xml(f'<w:num w:numId="{self._lists}">{body}</w:num>'))
        return self._lists

    def number(self, element, list_id, depth=0):
        numbering = element.get_or_add_pPr().get_or_add_numPr()
        numbering.get_or_add_ilvl().val, numbering.get_or_add_numId().val = depth, list_id

    def step(self, label, text, list_id=None, depth=0, style=None):
        """A step that Word numbers, given a list or a style, and otherwise one with its label typed."""
        paragraph = self.text(text if list_id or style else f"{label} {text}", style=style)
        if list_id:
            self.number(paragraph._p, list_id, depth)
        self.expected["steps"].append([label, text, depth])
        return paragraph

    def table(self, *rows, style="Table Grid"):
        table = self.file.add_table(0, len(rows[0]), style)
        for row in rows:
            for cell, text in zip(table.add_row().cells, row, strict=True):
                cell.text = text
        self.expected["rows"] += [list(row) for row in rows[1:]]
        return table

    def condition(self, name, action, minutes=None):
        self.expected["conditions"].append([name, action, minutes])

    def link(self, paragraph, text, address):
        key = self.file.part.relate_to(address, f"{OFFICE}/hyperlink", is_external=True)
        self.file.styles.add_style("Hyperlink", 2, builtin=True).font.underline = True
        styled = run(text, '<w:rStyle w:val="Hyperlink"/>')
        paragraph._p.append(xml(f'<w:hyperlink r:id="{key}">{styled}</w:hyperlink>'))

    def footnote(self, paragraph, text):
        key, high = len(self._notes) + 2, '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>'
        small = run(f" {text}", '<w:sz w:val="18"/>')
        body = f"<w:p><w:r>{high}<w:footnoteRef/></w:r>{small}</w:p>"
        self._notes.append(f'<w:footnote w:id="{key}">{body}</w:footnote>')
        paragraph._p.append(xml(f'<w:r>{high}<w:footnoteReference w:id="{key}"/></w:r>'))

    def furniture(self, header, footer):
        section = self.file.sections[0]
        section.header.paragraphs[0].text = header
        section.footer.paragraphs[0].text = footer
        section.footer.paragraphs[0]._p.append(xml(f'<w:fldSimple w:instr="PAGE">{run("1")}</w:fldSimple>'))
        self.expected["left_out"].append(header)

    def content(self):
        if self._notes:
            rules = "".join(
                f'<w:footnote w:type="{kind}" w:id="{key}"><w:p><w:r><w:{kind}/></w:r></w:p></w:footnote>'
                for key, kind in enumerate(("separator", "continuationSeparator"))
            )
            notes = f"<w:footnotes {NAMESPACES}>{rules}{''.join(self._notes)}</w:footnotes>".encode()
            kind = "application/vnd.openxmlformats-officedocument.wordprocessingml.footnotes+xml"
            part = Part(PackURI("/word/footnotes.xml"), kind, notes, self.file.part.package)
            self.file.part.relate_to(part, f"{OFFICE}/footnotes")
        self.file.save(saved := io.BytesIO())
        return saved.getvalue()
