"""The columns of every table that names a patient."""

from sqlalchemy.orm import Mapped, mapped_column

from app.formats.patient import Patient


def patient_columns(patient: Patient) -> dict[str, str]:
    return {f"patient_{part}": value for part, value in vars(patient).items()}


class OfPatient:
    patient_id: Mapped[str] = mapped_column(index=True)
    patient_name: Mapped[str]
    patient_birth_date: Mapped[str]

    @property
    def patient(self) -> Patient:
        return Patient(self.patient_id, self.patient_name, self.patient_birth_date)
