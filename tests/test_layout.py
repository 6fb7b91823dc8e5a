import ast
import importlib.util
import inspect
import re

import mindcv_data as md
from mindcv_data.loader.options import LoaderOptions
from support.data import PROJECT, output_of, start_python

LAYERS = [
    *("__main__", "cli", "config", "tools", "loader_factory", "dataset_factory", "transforms_factory"),
    *("auto_augment", "dataset_download", "distributed_sampler", "mixup", "mindcv_quirks", "ms", "loader"),
    *("transforms", "sampling", "sources", "files", "images", "kernel"),
]
MODULES = {
    ".".join(path.relative_to(PROJECT).with_suffix("").parts): ast.parse(path.read_text())
    for path in (PROJECT / "mindcv_data").rglob("*.py")
    if path != PROJECT / "mindcv_data/__init__.py"
}


def depth(module):
    top = module.split(".")[1]
    return LAYERS.index(top) if top in LAYERS else len(LAYERS)


def test_imports_only_go_down():
    upward = []
    for module, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                upward += [(module, base) for name in node.names if depth(f"{base}.{name.name}") < depth(module)]
    assert upward == []


def test_only_the_boundary_imports_mindspore():
    importers = {
        module.split(".")[1]
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom) and "mindspore" in ast.unparse(node).split()[1]
    }
    assert importers == {"ms"}


def test_nothing_asks_which_source_it_has():
    checks = [ast.unparse(node) for tree in MODULES.values() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    assert [text for text in checks if re.fullmatch(r"isinstance\(.*\w(Source|Store)\b.*", text)] == []


def test_create_loader_has_each_option_with_its_default():
    arguments = dict(inspect.signature(md.create_loader).parameters)
    del arguments["dataset"]
    assert arguments.keys() == LoaderOptions.declarations().keys()
    defaults = {name: argument.default for name, argument in arguments.items()} | {"batch_size": 1}
    assert LoaderOptions(**defaults) == LoaderOptions(batch_size=1)


def test_public_functions_show_an_example():
    functions = [getattr(md, name) for name in md.__all__ if name.islower() and name != "get_dataset_download_root"]
    assert [function for function in functions if not re.search("Args:.*Example:", function.__doc__, re.DOTALL)] == []


def test_every_public_name_exists():
    assert [name for name in md.__all__ if not hasattr(md, name)] == []


def test_help_loads_nothing_heavy():
    code = """
    import atexit, runpy, sys
    atexit.register(lambda: print({"mindspore", "numpy", "cv2"} & set(sys.modules)))
    runpy.run_module("mindcv_data", run_name="__main__")
    """
    output = output_of(start_python(code, "--help"))
    assert "verify" in output
    assert output.endswith("set()\n")
