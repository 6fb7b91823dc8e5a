import ast
import graphlib
import importlib.util
import inspect
import json
import re

import pytest

import mindcv_data as md
from mindcv_data.batching.options import LoaderOptions
from support.data import PROJECT, output_of, start_python

LAYERS = [
    *("tools", "api", "ms", "batching", "transforms", "sampling", "discovery", "formats", "sources"),
    *("columns", "steps", "files", "images", "kernel", "base"),
]
MINDCV_NAMES = {
    *("auto_augment", "constants", "dataset_download", "dataset_factory"),
    *("distributed_sampler", "loader", "mixup", "transforms_factory"),
}
MODULES = {
    ".".join(path.relative_to(PROJECT).with_suffix("").parts): ast.parse(path.read_text())
    for path in (PROJECT / "mindcv_data").glob("*/**/*.py")
}


def layer(module):
    return module.split(".")[1]


def imports_of(module):
    """Also those inside functions."""
    found = set()
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for name in node.names:
                candidates = (f"{base}.{name.name}", f"{base}.{name.name}.__init__", base, f"{base}.__init__")
                found.add(next((one for one in candidates if one in MODULES), base))
        elif isinstance(node, ast.Import):
            found.update(name.name for name in node.names)
    return found


def test_only_mindcvs_module_names_lie_outside_the_packages():
    assert {path.stem for path in (PROJECT / "mindcv_data").glob("*.py")} == {"__init__", "__main__", *MINDCV_NAMES}
    assert set(map(layer, MODULES)) == set(LAYERS)


def test_imports_only_go_down_and_never_round():
    graph = {module: imports_of(module) & MODULES.keys() for module in MODULES}
    pairs = [(module, other) for module in graph for other in graph[module]]
    assert [pair for pair in pairs if LAYERS.index(layer(pair[1])) < LAYERS.index(layer(pair[0]))] == []
    graphlib.TopologicalSorter(graph).prepare()  # which raises at a cycle


@pytest.mark.slow
def test_each_package_really_loads_only_those_below_it():
    code = """
    import importlib, json, sys
    loaded = []
    for modules in json.loads(sys.argv[1]):
        for module in modules:
            importlib.import_module(module.removesuffix(".__init__"))
        ours = {name.split(".")[1] for name in sys.modules if name.startswith("mindcv_data.")}
        loaded.append([sorted(ours), "mindspore" in sys.modules])
    print(json.dumps(loaded))
    """
    upwards = LAYERS[::-1]
    modules = [[module for module in MODULES if layer(module) == name] for name in upwards]
    loaded = json.loads(output_of(start_python(code, json.dumps(modules))))
    assert loaded == [[sorted(upwards[: count + 1]), count >= upwards.index("ms")] for count in range(len(upwards))]


def test_only_the_boundary_reaches_mindspore():
    def reaches_by_name(tree):
        return any(
            isinstance(node, ast.Attribute) and node.attr in ("modules", "import_module") for node in ast.walk(tree)
        )

    importers = {
        layer(module) for module in MODULES for name in imports_of(module) if name.split(".")[0] == "mindspore"
    }
    assert importers == {"ms"}
    by_name = {module for module, tree in MODULES.items() if reaches_by_name(tree)}
    assert by_name == {"mindcv_data.base.mindspore_settings", "mindcv_data.formats.__init__"}


def test_every_class_says_what_it_is_for():
    classes = [
        (module, node) for module in MODULES for node in ast.walk(MODULES[module]) if isinstance(node, ast.ClassDef)
    ]
    assert [f"{module}.{node.name}" for module, node in classes if not ast.get_docstring(node)] == []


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
