from app.toolkit.display.presentation import Presentation, Section, Table, Text
from app.ui.rendering.pdf import Report, pdf_of
from tests.support.records import pages_of


def test_results_have_their_own_heading_and_folded_detail_goes_to_an_appendix():
    goals = Table(title="Goals", columns=("Goal", "Status"), rows=(("Cord", "✕ Not met"),))
    detail = Section(title="Detail", blocks=(Text(paragraphs=("Small print",)),), folded=True)
    report = Report(
        title="Check",
        clinic="",
        identity=(("ID", "T-1"),),
        footer="",
        presentation=Presentation(
            headline="Dmax is 50.2 Gy.", tone="negative", sections=(detail, Section(blocks=(goals,)))
        ),
        first=(Section(title="Clinical decision", blocks=(Text(paragraphs=("None",)),)),),
    )
    first, second = pages_of(pdf_of(report))
    assert "Dmax is 50.2 Gy. Clinical decision None Results Goals" in first and "✕ Not met" in first
    assert "Appendix Detail Small print" in second
