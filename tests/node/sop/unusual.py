"""Sample procedures in less tidy styles: a controlled form, a Korean briefing and a pasted e-mail."""

from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Inches, Pt

from tests.node.sop.writing import Draft


def _centre(table):
    for cell in (cell for row in table.rows for cell in row.cells):
        cell.vertical_alignment = 1
        cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER


def calibration():
    """A table as running header, a cover page, double spacing, and a centred table ruled only across."""
    d = Draft("Liberation Serif", 12)
    d.file.styles["Normal"].paragraph_format.line_spacing = 2
    banner = d.file.sections[0].header.add_table(2, 2, Inches(6))
    banner.style = "Table Grid"
    for cell, text in zip(
        banner._cells, ("Quality system", "QS-014", "Controlled copy", "Revision C"), strict=True
    ):
        cell.text = text
    d.expected["left_out"].append("QS-014")
    d.text(
        "Calibration of Laboratory Balances and Reference Weights", bold=True, size=26
    ).alignment = WD_ALIGN_PARAGRAPH.CENTER
    d.file.add_page_break()
    d.text("1.0\tPURPOSE", bold=True)
    d.text(
        "This procedure describes how each balance is checked before use, and what is "
        "done when one is found to be out of tolerance."
    )
    d.text("2.0\tPROCEDURE", bold=True)
    d.step(
        "2.1",
        "Level the balance and let it warm up for 30 minutes before the first weighing of the "
        "day, as set out in section 4. Do not lean on the bench.",
    )
    d.step("2.1.1", "Wear gloves.", depth=1)
    d.step("2.1.2", "Should the bubble be off centre, adjust the feet.", depth=1)
    d.condition("the bubble be off centre", "adjust the feet")
    d.step("2.2", "Weigh the reference three times.")
    table = d.table(
        ("Deviation", "Required action", "Complete by"),
        ("< 0.1 mg", "Record the result", "Same day"),
        ("≥ 0.1 mg", "Take the balance out of service and call the vendor", "48 hrs"),
        style="Light Shading",
    )
    _centre(table)
    d.condition("< 0.1 mg", "Record the result", 1440)
    d.condition("≥ 0.1 mg", "Take the balance out of service and call the vendor", 2880)
    d.text("3.0\tRECORDS", bold=True)
    d.step("3.1", "File the log sheet.")
    return d


def briefing_ko():
    """Landscape, Ⅰ. headings, □ and ○ bullets in note form, and a header of two rows."""
    d = Draft("NanumMyeongjo", 12)
    page = d.file.sections[0]
    page.orientation, page.page_width, page.page_height = (
        WD_ORIENT.LANDSCAPE,
        page.page_height,
        page.page_width,
    )
    d.text("개인정보 유출 사고 대응 계획", bold=True, size=20).alignment = WD_ALIGN_PARAGRAPH.CENTER
    d.text("Ⅰ. 추진 배경", bold=True, size=14)
    d.text("□ 유출 사고에 신속히 대응하기 위한 기준 마련")
    d.text("  ○ 유출 확인 시: 72시간 이내 신고")
    d.condition("유출 확인 시", "72시간 이내 신고", 4320)
    d.text("※ 2026. 3. 1. 부터 시행")
    d.text("Ⅱ. 세부 절차", bold=True, size=14)
    d.step("(1)", "접속 기록 보존")
    d.step("(가)", "외부 침입이 의심될 때는 지체 없이 망을 분리", depth=1)
    d.condition("외부 침입이 의심될 때", "지체 없이 망을 분리", 0)
    d.step("(2)", "피해 규모가 크면 대책반을 구성하고, 작으면 담당 부서에서 처리")
    d.condition("피해 규모가 크면", "대책반을 구성하고")
    d.condition("작으면", "담당 부서에서 처리")
    table = d.table(
        ("유출 규모", "대응", ""),
        ("", "조 치", "기 한"),
        ("1천명 이상", "감독기관 신고", "3일"),
        ("1천명 미만", "정보주체 통지", "5일 이내"),
    )
    table.cell(0, 0).merge(table.cell(1, 0)), table.cell(0, 1).merge(table.cell(0, 2))
    _centre(table)
    d.condition("1천명 이상", "감독기관 신고", 4320)
    d.condition("1천명 미만", "정보주체 통지", 7200)
    return d


def pasted_mail():
    """One paragraph of line breaks, bold step titles, lines broken by hand, and a table with no header."""
    d = Draft("Liberation Mono", 10)
    d.file.styles["Normal"].paragraph_format.space_after = Pt(0)
    d.text("Hi all, here is how we close the shop.")
    d.text("TILL", bold=True)
    steps = [
        ["1 -", "Count the cash.", 0],
        ["2 -", "Print the day report.", 0],
        ["3 -", "IF the till is short THEN call the manager", 0],
    ]
    d.text("\n".join(f"{label} {text}" for label, text, _ in steps))
    d.expected["steps"] += steps
    d.condition("the till is short", "call the manager")
    d.text("DOORS", bold=True)
    titled = d.text("1. Back door. ", bold=True)
    titled.add_run("Bolt it top and bottom, then try the handle from outside to be sure that it holds.")
    d.expected["steps"].append(
        [
            "1.",
            "Back door. Bolt it top and bottom, then try the handle from outside to be sure that it holds.",
            0,
        ]
    )
    d.text("2. If the alarm will not set,")
    d.text("   ring the alarm company within 10 mins.")
    d.expected["steps"].append(["2.", "If the alarm will not set, ring the alarm company within 10 mins.", 0])
    d.condition("the alarm will not set", "ring the alarm company within 10 mins", 10)
    d.text("LIGHTS", bold=True)
    d.table(("1", "Switch off the sign"), ("2", "Leave the safe light on"))
    d.expected["nodes"] = ["LIGHTS › 1", "LIGHTS › 2"]
    return d
