"""Sample procedures in Korean. Each function writes one in a style of its own."""

from tests.node.sop.writing import Draft, xml


def _wrap_inside_words(draft):
    draft.file.styles["Normal"].element.get_or_add_pPr().append(xml('<w:wordWrap w:val="0" />'))


def complaints_ko():
    """Korean style names, automatic 1. 가. ① numbers, and lines that wrap inside words."""
    d = Draft("NanumGothic")
    _wrap_inside_words(d)
    d.furniture("고객지원팀 업무 지침", "")
    d.heading("고객 불만 처리 절차", 0)
    style = d.file.styles.add_style("제목 1", 1)
    style.base_style, style.font.bold = d.file.styles["Normal"], True
    d.text("접수", style="제목 1")
    steps = d.scheme(("decimal", "%1."), ("ganada", "%2."), ("decimalEnclosedCircle", "%3"))
    d.step(
        "1.",
        "상담원은 고객의 불만 내용을 끝까지 경청하고 주문번호와 연락처를 확인한 다음 "
        "고객관리시스템에 접수번호를 생성하여 문자메시지로 안내한다.",
        steps,
    )
    d.step("가.", "본인 여부를 확인한다.", steps, 1)
    d.step("①", "생년월일을 묻는다.", steps, 2)
    d.step("②", "최근 주문 내역을 묻는다.", steps, 2)
    d.step("나.", "고객이 책임자를 요청하면 30분 이내에 팀장에게 연결한다.", steps, 1)
    d.condition("고객이 책임자를 요청하면", "30분 이내에 팀장에게 연결한다", 30)
    d.step("2.", "불만 유형을 분류한다.", steps)
    d.text("처리", style="제목 1")
    d.table(
        ("구분", "조치 사항", "처리 기한"),
        ("배송 지연", "택배사에 배송 현황을 확인하고 고객에게 예상 도착일을 안내", "2시간 이내"),
        ("제품 불량", "교환 또는 환불", "3영업일"),
        ("개인정보 유출", "보안팀에 보고", "즉시"),
    )
    d.condition("배송 지연", "택배사에 배송 현황을 확인하고 고객에게 예상 도착일을 안내", 120)
    d.condition("제품 불량", "교환 또는 환불", 4320)
    d.condition("개인정보 유출", "보안팀에 보고", 0)
    return d


def expenses_ko():
    """A regulation: typed chapters, articles, paragraphs and items, all in one font."""
    d = Draft("NanumMyeongjo")
    _wrap_inside_words(d)
    d.text("경비 지출 규정", size=18)
    d.text("제1장 총칙")
    d.step(
        "제1조",
        "(목적) 이 규정은 임직원이 업무를 수행하면서 지출하는 경비의 신청과 승인 "
        "및 정산에 필요한 사항을 정함을 목적으로 한다.",
    )
    d.step("제2조", "(적용 범위) 이 규정은 모든 임직원에게 적용한다.")
    d.text("제2장 승인")
    d.step("제3조", "(승인권자)")
    d.step("①", "금액이 100만원 이상인 경우 본부장의 승인을 받는다.", depth=1)
    d.condition("금액이 100만원 이상인 경우", "본부장의 승인을 받는다")
    d.step("②", "신청자는 다음 각 호의 서류를 제출한다.", depth=1)
    d.step("1.", "영수증", depth=2)
    d.step("2.", "참석자 명단", depth=2)
    d.step("③", "영수증을 분실한 때에는 7일 이내에 사유서를 제출한다.", depth=1)
    d.condition("영수증을 분실한 때", "7일 이내에 사유서를 제출한다", 10080)
    d.step("제4조", "(정산) 재무팀은 매월 말일에 정산한다.")
    return d


def outage_ko():
    """Bold numbered lines as headings, "1단계:" typed, and a table lined up with tabs."""
    d = Draft("NanumGothic", 10)
    d.text("서버 장애 대응 매뉴얼", bold=True, size=16)
    d.text("1. 초기 대응", bold=True)
    d.step("1단계:", "모니터링 화면에서 장애 범위를 확인한다.")
    d.step("2단계:", "장애 발생 시 10분 안에 당직자에게 알린다.")
    d.condition("장애 발생 시", "10분 안에 당직자에게 알린다", 10)
    d.text("- 전화가 안 되면 문자를 보낸다.")
    d.condition("전화가 안 되면", "문자를 보낸다")
    d.text("2. 등급별 대응", bold=True)
    for row in (
        ("등급", "대응", "기한"),
        ("심각", "전원 소집", "1시간 30분"),
        ("경미", "담당자 처리", "하루"),
    ):
        stops = d.text("\t".join(row)).paragraph_format.tab_stops
        stops.add_tab_stop(1_200_000), stops.add_tab_stop(3_000_000)
    d.condition("심각", "전원 소집", 90)
    d.condition("경미", "담당자 처리", 1440)
    return d


def inspection_ko():
    """Long steps over several pages, so that lines wrap at many places inside and between words."""
    d = Draft("NanumGothic")
    _wrap_inside_words(d)
    d.furniture("시설관리팀 대외비", "- ")
    d.heading("설비 점검 요령")
    steps = d.scheme(("decimal", "%1)"))
    for number in range(1, 41):
        text = (
            f"점검자는 {'각 ' * (number % 7)}{number}호기의 전원을 차단하고 잠금장치를 설치했는지 "
            f"반드시 확인한다. 이후 윤활유의 잔량과 벨트의 마모 상태를 살펴 점검일지에 기록한다."
        )
        d.step(f"{number})", text, steps)
    return d
