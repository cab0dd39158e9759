from app.toolkit.contract.demo_kit import DemoKit, Example

PAPER_PATIENTS = 3


def write_samples(folder, count, seed):
    rows = [f"{10 * number},{number},true" for number in range(1, count + 1)]
    (folder / "cohort.csv").write_text("\n".join(["volume_cc,dose_pct,simulated", *rows]))


DEMO = DemoKit("toy", lambda _: {}, [Example("toy.dose", {"volume_cc": 30, "patient_id": "SIM-1"})])
