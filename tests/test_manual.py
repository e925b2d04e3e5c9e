"""The manual's examples print what it shows, its links lead somewhere, and its API reference is complete."""

import ast
import doctest
import inspect
import io
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import warnings
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

import sepset
from sepset.cli import main
from sepset.runtime.compiler import ANNOUNCER

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
EXAMPLE = re.compile(r"^```(python|console|sh|json)$", re.MULTILINE)
# These are slow. .ci/run or another test runs each of them, except the benchmarks.
NOT_RUN = re.compile(
    r"pip install |pytest |sphinx-build |sepset compile|(SEPSET_DATA=\S+ )?python -m benchmarks"
)
SHOWN_ADDRESS = "http://127.0.0.1:8350/"
# Each class and function of the API reference, with the options of its directive.
DOCUMENTED = {
    pkgutil.resolve_name(name): options
    for page, text in PAGES.items()
    if page.startswith("docs/api/")
    for name, options in re.findall(r"\.\. auto\w+:: (\S+)((?:\n +:.*)*)", text)
}
HIDDEN = runpy.run_path(ROOT / "docs/conf.py")["autodoc_default_options"]["exclude-members"].split(", ")


class Shell(ExitStack):
    """Runs a page's commands and prints their output. A server that one starts is stopped on exit."""

    address = None

    def __call__(self, command):
        words = shlex.split(command, comments=True)
        if words[:2] == ["sepset", "serve"]:
            print(self.serve(words), end="")
        elif words[0] == "sepset":
            print(self.sepset(words), end="")
        else:
            assert words[0] == "curl"
            if not shutil.which("curl"):
                pytest.skip("curl is not installed")
            words = [word.replace(SHOWN_ADDRESS, self.address) for word in words]
            print(subprocess.check_output([*words, "--silent", "--noproxy", "*"], text=True))

    def sepset(self, words):
        """In this process, because starting another takes longer than most commands do."""
        output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="always"):
            patch.setattr(sys, "argv", words)
            patch.setattr(sys, "__stdout__", output)
            patch.setattr(ANNOUNCER, "has_explained", True)  # Only a first run says that it compiles.
            with redirect_stdout(output), redirect_stderr(output), pytest.raises(SystemExit) as ended:
                main()
        text = output.buffer.getvalue().decode()
        assert ended.value.code == 0, text
        return text

    def serve(self, words):
        command = [sys.executable, "-m", *words, "--port", "0", "--no-browser"]
        server = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.callback(server.kill)
        line = server.stdout.readline()
        self.address = re.search(r"http://127\.0\.0\.1:\d+/", line)[0]
        return line.replace(self.address, SHOWN_ADDRESS)


def examples_in(language, block):
    """The examples of one code block, as doctests that may use the names `shell`, `load` and `Path`."""
    if language == "python":
        examples = doctest.DocTestParser().get_examples(block)
        assert examples, f"This would never run, since it has no prompts:\n{block}"
        return examples
    if language == "console":
        return [
            doctest.Example(f"shell({command!r})", re.sub(r"(?m)^\n", "<BLANKLINE>\n", output))
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)
        ]
    if language == "sh":  # Ready to paste, and so with no output shown.
        commands = [command for command in re.split(r" && |\n", block.strip()) if not NOT_RUN.match(command)]
        return [doctest.Example(f"shell({command!r}); print('done')", "...done") for command in commands]
    if language == "json":
        source = f"Path('shown.json').write_text({block!r}, 'utf-8') and bool(load('shown.json').factors)"
        return [doctest.Example(source, "True")]
    return []


def examples_of(page):
    examples = []
    for block in BLOCK.finditer(PAGES[page]):
        if "import torch" not in block[2] or find_spec("torch"):
            for example in examples_in(*block.groups()):
                example.lineno += PAGES[page].count("\n", 0, block.start(2))
                examples.append(example)
    return examples


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(PAGES[page])])
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    with Shell() as shell:
        names = {"shell": shell, "load": sepset.load, "Path": Path}
        runner.run(doctest.DocTest(examples_of(page), names, page, page, 0, None), out=report.append)
    assert not report, "".join(report)


def anchors_of(path):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", path.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", PAGES[page]))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), anchor


@cache
def names_in(module):
    """A module's names, with those that it imports only for type checkers."""
    names = dict(vars(sys.modules[module]))
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            with suppress(ModuleNotFoundError):  # PyTorch is optional.
                exec(ast.unparse(node.body), names)
    return names


def types_returned_by(subject):
    """The classes of sepset that a function's result, or a class's fields and methods, are annotated with."""
    if inspect.isclass(subject):
        annotations = [kind for name, kind in inspect.get_annotations(subject).items() if name[0] != "_"]
        for name, member in inspect.getmembers(subject):
            if name in ("__getitem__", "__iter__") or (name[0] != "_" and name not in HIDDEN):
                function = getattr(member, "fget", None) or getattr(member, "func", member)
                if inspect.isfunction(function) or inspect.ismethod(function):
                    yield from types_returned_by(function)
    else:
        annotations = [subject.__annotations__.get("return")]
    for word in re.findall(r"\w+", str(annotations)):
        named = names_in(subject.__module__).get(word)
        if inspect.isclass(named) and named.__module__.startswith("sepset."):
            yield named


def test_the_api_reference_has_every_public_name_and_every_type_of_result():
    public = [*sepset.__all__, "sklearn.NetworkClassifier", "torch.log_z"]
    expected = {pkgutil.resolve_name(f"sepset.{name}") for name in public}
    expected |= {kind for subject in DOCUMENTED for kind in types_returned_by(subject)}
    assert expected == DOCUMENTED.keys()


def public_members():
    """The methods and properties that sepset gives each documented class, its own or inherited."""
    for subject in filter(inspect.isclass, DOCUMENTED):
        for name, _, owner, member in inspect.classify_class_attrs(subject):
            is_code = inspect.isroutine(member) or isinstance(member, property)
            if is_code and name[0] != "_" and owner.__module__.startswith("sepset."):
                yield subject, name, owner


def test_the_api_reference_has_every_public_method_and_property():
    """Sphinx silently omits a member that has no docstring, or that is inherited and not asked for."""
    missing = [
        f"{subject.__name__}.{name}"
        for subject, name, owner in public_members()
        if name not in HIDDEN
        if not inspect.getdoc(getattr(subject, name))
        or (owner not in DOCUMENTED and ":inherited-members:" not in DOCUMENTED[subject])
    ]
    assert not missing


def test_the_api_reference_hides_only_members_that_exist():
    assert set(HIDDEN) <= {name for _, name, _ in public_members()}
