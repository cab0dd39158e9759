"""DVH exports of one curve with a closed form: 50 cc spread evenly from 20 to 40 Gy, so the mean is 30 Gy."""

DOSES_GY = range(0, 41, 2)


def volume_pct(dose_gy):
    return min(100, 5 * (40 - dose_gy))


_ECLIPSE_COLUMNS = {
    "Dose [Gy]": lambda dose_gy: dose_gy,
    "Dose [cGy]": lambda dose_gy: 100 * dose_gy,
    "Relative dose [%]": lambda dose_gy: 2 * dose_gy,
    "Ratio of Total Structure Volume [%]": volume_pct,
    "Structure Volume [cm³]": lambda dose_gy: volume_pct(dose_gy) / 2,
    "Structure Volume [cc]": lambda dose_gy: volume_pct(dose_gy) / 2,
    "dVolume / dDose [cm³ / Gy]": lambda dose_gy: 2.5 * (20 < dose_gy < 40),
    "dVolume / dDose [cm³ / cGy]": lambda dose_gy: 0.025 * (20 < dose_gy < 40),
    "dVolume / dDose [cm³ / %]": lambda dose_gy: 1.25 * (20 < dose_gy < 40),
}
USUAL_COLUMNS = ("Dose [cGy]", "Relative dose [%]", "Ratio of Total Structure Volume [%]")
STATISTICS = (
    "Volume [cm³]: 50.0\nDose Cover.[%]: 100.0\n"
    "Min Dose [Gy]: 20.0\nMax Dose [Gy]: 40.0\nMean Dose [Gy]: 30.0\n"
)


def eclipse_table(columns=USUAL_COLUMNS):
    doses_gy = range(1, 41, 2) if "dVolume" in columns[-1] else DOSES_GY
    rows = ["".join(f"{_ECLIPSE_COLUMNS[title](dose_gy):>18g}" for title in columns) for dose_gy in doses_gy]
    return "\n".join(["   ".join(columns), *rows, "", ""])


def eclipse(columns=USUAL_COLUMNS, prescription="Total dose [Gy]: 50.0", statistics=STATISTICS):
    return (
        "Patient Name         : Simulated, One (P1)\nPatient ID           : P1\n"
        "Type                 : Cumulative Dose Volume Histogram\n\n"
        f"Plan: A\n{prescription}\n% for dose (%): 100.0\n\n"
        f"Structure: Leber\nPlan: A\nCourse: 1\n{statistics}\n{eclipse_table(columns)}"
    )


def raystation(outside_pct=0):
    rows = [f"{100 * d:.3f}\t{volume_pct(d) * (1 - outside_pct / 100):.3f}" for d in DOSES_GY]
    head = "#PatientName:Simulated^One\n#PatientId:P1\n#Dosename:Plan dose: A\n#RoiName:Leber\n"
    outside = f"#Roi volume fraction outside grid: {outside_pct}%\n#Dose unit: cGy\n0.000\t100.000\n"
    return head + outside + "\n".join(rows) + "\n"


def monaco():
    head = "Patient ID: 1~P1 | Plan Name: A | Bin Width: 200(cGy) | Dose Units: cGy | Volume Units: %\n\n"
    rows = [f"Leber          {100 * d:.1f}          {volume_pct(d):.3f}" for d in DOSES_GY]
    return head + "Structure Name |   Dose |   Volume\n" + "\n".join(rows) + "\n\n2020-01-01-Wed  12:00:00"


def tomotherapy():
    rows = [f",{d:.1f},{volume_pct(d):.1f}," for d in DOSES_GY if d >= 20]
    return '"Leber(STANDARD)","Dose (Gy)","Relative Volume (% Normalized)",\n' + "\n".join(rows) + "\n"


def table(header="Dose (Gy);Leber (%)", row=lambda d: f"{d};{volume_pct(d):.1f}".replace(".", ",")):
    return "\n".join([header, *map(row, DOSES_GY)]) + "\n"
