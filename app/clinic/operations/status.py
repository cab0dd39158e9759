"""An installation's health: backups, disk space, workers, and work that failed."""

import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select

from app.clinic.clinic import Clinic
from app.clinic.jobs.orm import Job
from app.clinic.links.deliveries import deliveries
from app.clinic.storage import presence
from app.clinic.storage.backup import last_backup_at
from app.clinic.storage.schema import now

BACKUP_DUE = timedelta(days=2)
FAILED_JOBS_FOR = timedelta(days=7)
LOW_DISK_BYTES = 5e9  # room for the largest upload, and for a backup's copy of the database


@dataclass(frozen=True)
class FailedDelivery:
    record_id: str
    system: str


@dataclass(frozen=True)
class Status:
    last_backup_at: datetime | None
    disk_free_bytes: int
    disk_total_bytes: int
    workers: int
    failed_jobs: int  # in the last FAILED_JOBS_FOR, and not counting deliveries
    failed_deliveries: list[FailedDelivery]

    @property
    def backup_age(self) -> timedelta | None:
        return now() - self.last_backup_at if self.last_backup_at else None

    @property
    def backup_is_due(self) -> bool:
        return self.backup_age is None or self.backup_age > BACKUP_DUE

    @property
    def disk_is_low(self) -> bool:
        return self.disk_free_bytes < LOW_DISK_BYTES


def status_of(clinic: Clinic) -> Status:
    failed = Job.state == "failed", Job.kind != "delivery", Job.finished_at > now() - FAILED_JOBS_FOR
    with clinic.reading() as session:
        failed_jobs = session.execute(select(func.count()).where(*failed)).scalar_one()
        undelivered = [FailedDelivery(each.record_id, each.system) for each in deliveries.failed(session)]
    disk = shutil.disk_usage(clinic.settings.data_dir)
    return Status(
        last_backup_at=last_backup_at(clinic),
        disk_free_bytes=disk.free,
        disk_total_bytes=disk.total,
        workers=len(presence.running(clinic, "worker")),
        failed_jobs=failed_jobs,
        failed_deliveries=undelivered,
    )
