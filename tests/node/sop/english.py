"""Sample procedures in English. Each function writes one in a style of its own."""

from docx.enum.section import WD_SECTION
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT, WD_TAB_LEADER
from docx.shared import Pt

from tests.node.sop.writing import Draft, run, xml

CHANGE = 'w:id="1" w:author="Editor" w:date="2026-01-05T09:00:00Z"'


def refunds():
    """Heading styles, automatic numbers that nest, restart and continue, a link and a footnote."""
    d = Draft()
    d.furniture("Customer care handbook", "Page ")
    d.heading("Refund handling", 0)
    d.text("This procedure covers every refund that a customer asks for by phone, chat or e-mail.")
    d.heading("Check the request")
    steps = d.scheme(("decimal", "%1."), ("lowerLetter", "%2)"), ("lowerRoman", "%3."))
    d.step(
        "1.",
        "Find the order by its number, or by the e-mail address and the last four "
        "digits of the card that was used to pay for it.",
        steps,
    )
    d.step("2.", "Confirm who is calling.", steps)
    d.step("a)", "Ask for the delivery postcode.", steps, 1)
    d.step("b)", "Ask for one more detail.", steps, 1)
    d.step("i.", "Accept the date of the last order.", steps, 2)
    d.step("ii.", "Accept the phone number on file.", steps, 2)
    d.step(
        "3.", "If the parcel is lost, stolen or damaged, open a carrier claim within 2 business days.", steps
    )
    d.condition("the parcel is lost, stolen or damaged", "open a carrier claim within 2 business days", 2880)
    d.heading("Decide")
    again = d.list_of(steps, start=1)
    linked = d.step("1.", "Read the ", again)
    d.link(linked, "returns policy", "https://example.com/returns")
    linked.add_run(" first.")
    d.expected["steps"][-1][1] = "Read the returns policy (https://example.com/returns) first."
    d.footnote(d.step("2.", "Refund no more than $500", again), "Shipping does not count towards the limit.")
    d.expected["steps"][-1][1] += "¹"
    d.table(
        ("Condition", "Action", "Time limit"),
        ("Amount up to $100", "Refund at once", "15 minutes"),
        ("Amount over $100", "Ask a team lead to approve the refund before you promise anything", "4 hours"),
        ("Amount over $100", "Write the reason in the ticket", "1 business day"),
    )
    d.condition("Amount up to $100", "Refund at once", 15)
    d.condition("Amount over $100", "Ask a team lead to approve the refund before you promise anything", 240)
    d.condition("Amount over $100 (2)", "Write the reason in the ticket", 1440)
    d.step("3.", "Tell the customer what you decided.", again).add_run(" Send a fax.").font.strike = True
    d.expected["left_out"].append("Send a fax.")
    return d


def incidents():
    """No styles: bold and large lines as headings, "Step 1:" typed, and a table without rules."""
    d = Draft("Liberation Serif", 12)
    d.text("Incident response", bold=True, size=20)
    d.text("First response", bold=True)
    d.step("Step 1:", "Acknowledge the alert.")
    d.text("Use the paging app, so that the rest of the team can see that somebody has it.")
    d.step(
        "Step 2:",
        "If customers are affected then post a status update within 30 minutes. "
        "Otherwise, note the alert in the log.",
    )
    d.condition("customers are affected", "post a status update within 30 minutes", 30)
    d.condition("Otherwise", "note the alert in the log")
    d.step("Step 3:", "Rate the severity.")
    d.table(
        ("Severity", "Response", "SLA (min)"),
        ("SEV1", "Page the incident commander and open a bridge call", "5"),
        ("SEV2", "Page the service owner", "30"),
        ("SEV3", "File a ticket", "1,440"),
        style=None,
    )
    d.condition("SEV1", "Page the incident commander and open a bridge call", 5)
    d.condition("SEV2", "Page the service owner", 30)
    d.condition("SEV3", "File a ticket", 1440)
    d.text("Afterwards", bold=True)
    d.step("1)", "Write the timeline.")
    d.step("2)", "Hold a review.")
    return d


def access_review():
    """Numbers through styles, a table of contents, tracked changes, hidden text and a content control."""
    d = Draft()
    d.heading("Quarterly access review", 0)
    d.text("Contents", bold=True)
    for entry in ("1. Prepare\t1", "2. Review\t1"):
        tabs = d.text(entry).paragraph_format.tab_stops
        tabs.add_tab_stop(Pt(430), WD_TAB_ALIGNMENT.RIGHT, WD_TAB_LEADER.DOTS)
    outline = d.scheme(("decimal", "%1."), ("decimal", "%1.%2"))
    clause = d.file.styles.add_style("Clause", 1)
    clause.base_style = d.file.styles["Normal"]
    d.number(d.file.styles["Heading 1"].element, outline)
    d.number(clause.element, outline, 1)
    d.heading("Prepare")
    d.step("1.1", "Export the list of accounts.", style="Clause")
    changed = d.step("1.2", "Send it to each manager ", style="Clause")._p
    changed.append(xml(f"<w:del {CHANGE}><w:r><w:delText>by post</w:delText></w:r></w:del>"))
    changed.append(xml(f"<w:ins {CHANGE}>{run('through the portal.')}</w:ins>"))
    d.expected["steps"][-1][1] += "through the portal."
    d.heading("Review")
    hidden = d.step("2.1", "Compare each account with the staff list.", style="Clause")
    hidden.add_run(" Skip the directors.").font.hidden = True
    text = "When an account has no owner, disable it immediately."
    d.raw(
        f"<w:sdt><w:sdtPr/><w:sdtContent><w:p><w:pPr><w:pStyle "
        f'w:val="Clause"/></w:pPr>{run(text)}</w:p></w:sdtContent></w:sdt>'
    )
    d.expected["steps"].append(["2.2", text, 0])
    d.condition("an account has no owner", "disable it immediately", 0)
    d.expected["left_out"] += ["by post", "Skip the directors.", "table of contents"]
    return d


def cold_chain():
    """Two justified, hyphenated columns under a title that spans them."""
    d = Draft("Liberation Serif")
    d.heading("Receiving refrigerated deliveries at the warehouse", 0)
    section = d.file.add_section(WD_SECTION.CONTINUOUS)._sectPr
    section.replace(section.xpath("w:cols")[0], xml('<w:cols w:num="2" w:space="500" />'))
    steps = d.scheme(("decimal", "%1."))
    sentences = (
        "Measure the temperature of pallet {} with a calibrated thermometer and record the measurement.",
        "Photograph the docu\xadmen\xadta\xadtion of con\xadsign\xadment {} be\xadfore the "
        "trans\xadpor\xadta\xadtion com\xadpa\xadny's rep\xadre\xadsen\xadta\xadtive leaves.",
        "Move pallet {} to the cold room, and arrange a follow-up inspection with the night shift.",
    )
    for number in range(1, 31):
        if number % 10 == 1:
            d.heading(f"Dock {'ABC'[number // 10]}")
        d.step(
            f"{number}.", sentences[number % 3].format(number), steps
        ).alignment = WD_ALIGN_PARAGRAPH.JUSTIFY
        d.expected["steps"][-1][1] = d.expected["steps"][-1][1].replace("\xad", "")
    return d


def alarm_codes():
    """One table over three pages, with a repeated header row, under a running header."""
    d = Draft()
    d.furniture("Plant operations, revision 4", "Sheet ")
    d.heading("Alarm codes")
    rows = [
        (
            f"Alarm {n} sounds",
            f"Close valve {n} and wait until the pressure in line {n} has settled",
            f"{n} min",
        )
        for n in range(1, 41)
    ]
    table = d.table(("Situation", "What to do", "Deadline"), *rows)
    table.rows[0]._tr.get_or_add_trPr().append(xml("<w:tblHeader />"))
    for minutes, (name, action, _) in enumerate(rows, 1):
        d.condition(name, action, minutes)
    return d


def onboarding():
    """Steps in a table, merged and nested cells, a framed note, bullets and a text box."""
    d = Draft()
    d.heading("Supplier onboarding")
    d.heading("Steps", 2)
    d.table(
        ("Step", "Task", "Owner"),
        ("1", "Collect the tax form", "Purchasing"),
        ("2", "If the bank is abroad, call the supplier back within 1 day", "Treasury"),
    )
    d.condition("the bank is abroad", "call the supplier back within 1 day", 1440)
    d.heading("Checks", 2)
    table = d.table(
        ("Risk", "Amount", "Action", "Due"),
        ("High", "over 10,000", "Visit the site", "2 weeks"),
        ("", "up to 10,000", "Ask for references", "3 days"),
        ("Low", "any", "Approve", "1 hour 30 minutes"),
    )
    table.cell(1, 0).merge(table.cell(2, 0))
    d.condition("Risk: High; Amount: over 10,000", "Visit the site", 20160)
    d.condition("Risk: High; Amount: up to 10,000", "Ask for references", 4320)
    d.condition("Risk: Low; Amount: any", "Approve", 90)
    d.heading("Contacts", 2)
    inner = d.table(("Team", "Hours"), ("Treasury", "")).cell(1, 1).add_table(1, 2)
    inner.style = "Table Grid"
    inner.cell(0, 0).text, inner.cell(0, 1).text = "Weekdays", "9 to 5"
    d.expected["rows"].append(["Weekdays", "9 to 5"])
    d.text("If the supplier refuses a check:")
    d.text("Stop the onboarding", style="List Bullet")
    d.text("Tell the buyer within 4 hours", style="List Bullet")
    d.condition("the supplier refuses a check", "Stop the onboarding; Tell the buyer within 4 hours", 240)
    d.table(("Never accept bank details by e-mail.",))
    box = f"<w:txbxContent><w:p>{run('Keep the forms for seven years.')}</w:p></w:txbxContent>"
    d.raw(
        f"<w:p><w:r><w:pict><v:rect "
        f'style="width:300pt;height:30pt"><v:textbox>{box}</v:textbox></v:rect></w:pict></w:r></w:p>'
    )
    d.expected["rows"] += [["Never accept bank details by e-mail."], ["Keep the forms for seven years."]]
    return d
