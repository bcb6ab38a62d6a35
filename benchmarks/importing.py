"""Time and peak memory to read 100,000 questions in each format.

    python benchmarks/importing.py [--questions N] [FORMAT ...]

Each file is read in a fresh process, so the figures include loading the importer and reading the file from disk.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

COLUMNS = ["id", "category", "context", "question", "answer"]
FORMATS = ["csv", "jsonl", "json", "yaml", "xlsx"]
_NAMES = ["Mara Lind", "Zoë Marsh", "Nguyễn Văn Đức", "王磊"]


def generate_rows(question_count: int) -> Iterator[list[str]]:
    """Yield rows with unique passages of about 400 characters, some of them non-ASCII."""
    rng = random.Random(0)
    for number in range(question_count):
        name, hours, day = rng.choice(_NAMES), rng.randrange(1, 10**5) / 10, rng.randrange(1, 29)
        context = f"Report {number}. {name} logged {hours} hours, on 2027-03-{day:02}. " + "The belt ran well. " * 18
        category, question, answer = rng.choice(
            [
                ("people", "Who logged the hours?", name),
                ("hours", "How many hours were logged?", str(hours)),
                ("dates", "When were the hours logged?", f"2027-03-{day:02}"),
            ]
        )
        yield [f"q{number}", category, context.strip(), question, answer]


def write_question_file(path: Path, question_count: int) -> None:
    if path.suffix == ".xlsx":
        import openpyxl

        workbook = openpyxl.Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for row in [COLUMNS, *generate_rows(question_count)]:
            sheet.append(row)
        workbook.save(path)
        return
    records = (dict(zip(COLUMNS, row, strict=True)) for row in generate_rows(question_count))
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([COLUMNS, *generate_rows(question_count)])
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        elif path.suffix == ".json":
            json.dump(list(records), file, ensure_ascii=False, indent=2)
        else:
            file.writelines(
                "- " + "  ".join(f"{key}: {value}\n" for key, value in record.items()) for record in records
            )


def measure_import(path: Path) -> None:
    start_time = time.perf_counter()
    from thinkworth.runner.importing.formats.detection import read_file
    from thinkworth.runner.importing.questions import preview_questions

    question_count = len(preview_questions(read_file(path), path.name).questions)
    seconds = time.perf_counter() - start_time
    # Unlike getrusage's ru_maxrss, VmHWM is not inherited from the parent process.
    peak_line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print_result(path, question_count, seconds, time.process_time(), int(peak_line.split()[1]))


def print_result(path: Path, question_count: int, seconds: float, cpu_seconds: float, peak_kibibytes: int) -> None:
    sizes = f"{question_count:>10,}{path.stat().st_size / 1e6:9.0f}"
    print(f"{path.suffix[1:]:7}{sizes}{seconds:8.1f}{cpu_seconds:8.1f}{peak_kibibytes * 1024 / 1e6:9.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--questions", type=int, default=100_000)
    parser.add_argument("--file", type=Path, help="measure this file instead")
    arguments = parser.parse_args()
    if arguments.file:
        measure_import(arguments.file)
        return
    print("format  questions  file MB  wall s   CPU s  peak MB", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        for extension in arguments.formats:
            path = Path(directory, f"questions.{extension}")
            write_question_file(path, arguments.questions)
            subprocess.run([sys.executable, __file__, "--file", str(path)], check=True)


if __name__ == "__main__":
    main()
