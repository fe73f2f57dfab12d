import os
import re
import subprocess
import sys
import zipfile

from fedlda.cli import fedlda as commands
from fedlda.cli.output import with_flags
from nodes import ROOT


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    program = "import fedlda.cli; print(fedlda.__file__); fedlda.cli.main()"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    command = [sys.executable, "-c", program, "demo"]
    said = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
    assert said.startswith(str(tmp_path / "site"))
    assert (tmp_path / "fedlda-demo/report.html").exists()


def test_help_loads_no_heavy_library():
    program = "import sys, fedlda.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "click" in loaded and not {"numpy", "polars", "web3", "llvmlite"} & set(loaded)


def test_the_manual_names_every_option_and_its_links_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    manual = "".join(page.read_text() for page in pages)
    flags = set(re.findall(r"--[a-z][\w-]*", manual))
    for name, command in commands.commands.items():
        assert re.search(f"`{name}[` ]", manual), name
        options = [o for parameter in command.params for o in parameter.opts if o[0] == "-"]
        assert [option for option in options if option not in flags] == []
    for page in pages:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]
                assert anchor in slugs, (page, anchor)


def test_only_the_command_line_knows_a_flag():
    sources = set((ROOT / "offchain").rglob("*.py")) - set((ROOT / "offchain").glob("*/cli/*"))
    foreign = {"--help", "--host-allowlist", "--http.vhosts"}  # the last two are a chain node's
    for source in sources:
        assert set(re.findall(r"[\s\"](--[a-z][\w.-]*\w)", source.read_text())) <= foreign, source
    said = with_flags("Lower `n_components`, pass `date_order` dmy, or `fedlda withdraw` `x`.")
    assert said == "Lower --components, pass --date-order dmy, or `fedlda withdraw` `x`."


def test_members_without_data_do_not_load_the_table_library():
    theirs = "fedlda.tasks.seating, fedlda.tasks.certifying, fedlda.agents.coordinator"
    program = f"import sys, fedlda.cli.console, {theirs}; print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
