"""DVH exports of simulated patients, for a dose-response fit."""

from app.tools.compare.simulate import dvh_exports


def write_dvh_exports(folder, patients, structure):
    folder.mkdir(exist_ok=True)
    for name, data in dvh_exports(patients, structure):
        (folder / name).write_bytes(data)
    return folder
