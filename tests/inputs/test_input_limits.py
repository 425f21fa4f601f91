"""Past each limit comes a refusal, in a process that has too little memory to read on."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from made_annotations import polygon

READ_ALL = """
import pathlib, resource, sys
from mitostroma.inputs.annotations.reading import read_annotations
from mitostroma.errors import InputError
from mitostroma.inputs.collecting import collect_inputs
import openpyxl

used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 300_000_000,) * 2)
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_annotations(path) if path.suffix in (".json", ".xml") else collect_inputs([path])
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_oversized_lists_and_annotations_are_refused_under_a_memory_cap(tmp_path):
    scribble = np.random.default_rng(0).integers(0, 10_000, (20_000, 2)).tolist()
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    cases = {
        "vertices.json": ("[" + "[0,0]," * 5_000_000 + "[0,0]]", "too many vertices"),
        "vertices.xml": ("<Annotations>" + '<V X="1"/>' * 3_000_000 + "</Annotations>", "too many vertices"),
        "deep.json": ("[" * 100_000 + "]" * 100_000, "nested too deeply"),
        "nested.json": ('{"features":[' * 40 + "]}" * 40, "nested too deeply"),
        "deep.xml": ("<a>" * 100_000 + "</a>" * 100_000, "nested too deeply"),
        "scribble.json": (json.dumps(polygon(scribble)), "crosses itself"),
        "laughs.xml": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e10;</a>', "never expanded"),
        "rows.csv": ("image\n" + "a.svs\n" * 3_000_000, "too many rows"),
        "wide.csv": ("image" + "," * 20_000_000, "over the limit"),
        "huge.csv": ("", "too large"),
        "huge.json": ("", "too large"),
        "bomb.xlsx": ("", "unpacks to more"),
    }
    for name, (content, _) in cases.items():
        with (tmp_path / name).open("w") as file:
            file.write(content)
            if name.startswith("huge"):
                file.truncate(2_000_000_000)  # sparse
    with (
        zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(201):
            member.write(bytes(1_000_000))

    done = subprocess.run(
        [sys.executable, "-c", READ_ALL, tmp_path], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    for name, (_, cause) in cases.items():
        assert any(name in line and cause in line for line in done.stdout.splitlines()), (name, done.stdout)
