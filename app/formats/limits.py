"""Every limit on what is read. Each is checked against a declared size, before the memory is allocated."""

from dataclasses import dataclass

from app.errors import LimitError

MB = 1_000_000


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    remedy: str

    def check(self, amount: int, file: str | None) -> None:
        if amount > self.most:
            cause = f"It has {amount:,} {self.what}, and the limit is {self.most:,}."
            raise LimitError(cause, self.remedy, file=file)


_SPLIT = "Split it into smaller zips, or unpack it and use the folder."
_AGAIN = "Export it again from the planning system."
_ONLY_NEEDED = "Keep only the rows and columns that you need."
_WIDER = "Export fewer structures, or use a wider dose step."
_FEWER = "Export only the structures that you need."

FILE_BYTES = Limit(500 * MB, "bytes", "Export a coarser dose grid or fewer structures.")
TEXT_BYTES = Limit(100 * MB, "bytes of text", _WIDER)
TEXT_PLANS = Limit(500, "plans", "Export fewer plans.")
TEXT_CURVES = Limit(5_000, "curves", _FEWER)
TEXT_LINES = Limit(1_500_000, "lines", _WIDER)

ZIP_MEMBERS = Limit(300_000, "files in it", _SPLIT)
ZIP_DIRECTORY_BYTES = Limit(100 * MB, "bytes of file names", _SPLIT)
ZIP_BYTES = Limit(50_000 * MB, "bytes once unpacked", _SPLIT)
# A dose that is nearly all zeros packs several hundred to one, so the ratio counts only for large archives.
ZIP_RATIO_FROM_BYTES = 500 * MB
ZIP_RATIO = Limit(100, "unpacked bytes for each packed byte", _SPLIT)
ZIP_DEPTH = Limit(3, "levels of zips inside zips", "Unpack the inner zips and pack the files again.")

DICOM_DEPTH = Limit(32, "levels of nested sequences", _AGAIN)
DICOM_ELEMENTS = Limit(2_000_000, "DICOM elements", _FEWER)
ITEM_ELEMENTS = Limit(10_000, "elements in one data set", _AGAIN)
DICOM_VALUES = Limit(100_000, "values in one attribute", _AGAIN)
GRID_VOXELS = Limit(100_000_000, "dose voxels", "Export the dose on a coarser or smaller grid.")
STRUCTURES = Limit(2_000, "structures", _FEWER)
CONTOURS = Limit(200_000, "contours", _FEWER)
CONTOUR_POINTS = Limit(10_000_000, "contour points in one structure", "Export it at a lower resolution.")

TABLE_BYTES = Limit(50 * MB, "bytes", _ONLY_NEEDED)
WORKBOOK_BYTES = Limit(200 * MB, "bytes once unpacked", "Save the sheet that you need as CSV.")
SHEET_ROWS = Limit(1_048_576, "rows", "Save the sheet that you need as CSV.")  # all that Excel has
TABLE_COLUMNS = Limit(2_000, "columns", _ONLY_NEEDED)
TABLE_CELLS = Limit(5_000_000, "cells", _ONLY_NEEDED)
