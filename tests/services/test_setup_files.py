"""Which files of a folder are run and in which order, and files as they are really saved."""

import gzip

import pytest

from conformance.errors import InputError
from conformance.services.setup_files import read_setup


def read(folder, names):
    for name in names:
        (file := folder / "db" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    return [setup.text for setup in read_setup(folder, "db", "effect.setup")]


@pytest.mark.parametrize(
    ("order", "left_out"),
    [
        (
            "V1__2fa.sql V1_1__b.sql z/V1.2__c.sql V2__d.sql V10__e.sql z/R__a.sql R__b.sql",
            "U2__d.sql README.md",
        ),
        ("B2__all.sql V3__c.sql R__a.sql", "V1__a.sql V2__b.sql B1__all.sql"),
        ("2_a.up.sql 10_b.up.sql", "2_a.down.sql 10_b.down.sql embed.go"),
        ("20240101_z/migration.sql 20240202_a/migration.sql", "migration_lock.toml"),
        ("2024-01-02-120000_a/up.sql 2024-01-10-090000_b/up.sql", "2024-01-02-120000_a/down.sql"),
        ("1_a_up.sql 2_scale_down.sql", "1_a_down.sql meta/0001_snapshot.json"),
        ("01-roles.sql 01-schema.sql 02-seed.sql.gz views.sql", ".hidden.sql"),
    ],
)
def test_a_folder_runs_in_the_order_of_its_versions(tmp_path, order, left_out):
    assert read(tmp_path, f"{left_out} {order}".split()) == order.split()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (
            "mysql/V1__a.sql postgresql/V1__a.sql",
            "mysql/V1__a.sql and postgresql/V1__a.sql with the same version",
        ),
        ("V1__a.sql afterMigrate.sql", "afterMigrate.sql, whose place among them is unclear"),
        ("01.sql users.sh", "users.sh, but only SQL can be run"),
        ("01_a.sql 02_b.go", "02_b.go, but only SQL can be run"),
        ("README.md", "no .sql file"),
        ("toc.dat", "directory format"),
    ],
)
def test_a_folder_that_is_unclear_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, names.split())


@pytest.mark.parametrize("marker", ["+goose {}", "migrate:{}", "+migrate {}"])
def test_a_down_section_is_left_out_and_lines_keep_their_numbers(tmp_path, marker):
    down, up = (f"-- {marker.format(way)}" for way in ("Down", "Up"))
    (tmp_path / "a.sql").write_text(f"{down}\ndrop;\n{up}\ncreate;\n{down}\ndrop;")
    assert read_setup(tmp_path, "a.sql", "setup")[0].text == f"\n\n{up}\ncreate;\n\n"


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    clean = "select 'é';\nselect 2;\n"
    windows = clean.replace("\n", "\r\n")
    for content in (windows.encode("utf-8-sig"), windows.encode("utf-16"), gzip.compress(clean.encode())):
        (tmp_path / "a.sql").write_bytes(content)
        assert read_setup(tmp_path, "a.sql", "setup") == [(clean, "setup (a.sql)")]
    (tmp_path / "a.sql").write_bytes(content[:-10])
    with pytest.raises(InputError, match=r"cannot read .*a\.sql .*ended before"):
        read_setup(tmp_path, "a.sql", "setup")
