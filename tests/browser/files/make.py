"""Has LibreOffice write the example as a German spreadsheet user would save it.

Run it from the repository's root, with `soffice` on the path.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import xlsxwriter

HERE = Path(__file__).parent
NAMES = ["Kunde", "Monat", "Tarif", "aktiv", "Rückfragen", "Umsatz", "gekündigt"]
# Semicolons, double quotes and Windows-1252, with cells as they are shown.
CSV_FILTER = "csv:Text - txt - csv (StarCalc):59,34,1"


def main():
    log = pd.read_csv("examples/subscriptions.csv", parse_dates=["month"])
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "abonnements.xlsx")
        with xlsxwriter.Workbook(source) as book:
            sheet = book.add_worksheet("Abos")
            sheet.write(0, 0, "Abonnements, Stand 31.12.2024")
            sheet.write_row(1, 0, NAMES)
            formats = {
                "month": book.add_format({"num_format": "dd.mm.yyyy"}),
                "paid": book.add_format({"num_format": "[$-407]0.00"}),
            }
            for j, name in enumerate(log):
                sheet.write_column(2, j, log[name].tolist(), formats.get(name))
        for target in "xlsx", CSV_FILTER:
            command = ["soffice", "--headless", "--convert-to", target, "--outdir", "saved", source]
            subprocess.run(command, cwd=folder, check=True)
        shutil.copytree(Path(folder, "saved"), HERE, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
