"""Finding the ONNX model and the exported description files in the path that a user gives."""

import zipfile
from pathlib import Path

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.yaml_text import read_yaml
from sim2real_ros.tools.importing import isaac_lab
from sim2real_ros.tools.importing.mjlab import MjlabReader
from sim2real_ros.tools.importing.reader import ExportReader, ImportContext
from sim2real_ros.tools.importing.unitree import UnitreeReader

_TORCH_SUFFIXES = (".pt", ".pth", ".jit")


class TorchScriptError(InputError):
    """The model is TorchScript. `lines` is a Python script that converts it to ONNX.

    The user runs the script, since loading the model here would run its code.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path}: is TorchScript, and only ONNX is run. Export it with the lines printed "
            "above, where you trained it, and import policy.onnx."
        )
        self.lines = [
            "import torch",
            "size = 48  # the length of your observation",
            f"policy = torch.jit.load({str(path)!a}, map_location='cpu').eval()",
            "torch.onnx.export(policy, (torch.zeros(1, size),), 'policy.onnx', dynamo=False,",
            "                  input_names=['obs'], output_names=['actions'], opset_version=17)",
            "# A recurrent policy must take its state as arguments, and return the new state.",
        ]


def find_graph(source: Path) -> Path:
    """Return the ONNX file that `source` is or contains, or raise InputError."""
    if source.is_dir():
        folders = (source, source / "exported")
        graphs = [path for folder in folders for path in sorted(folder.glob("*.onnx"))]
        graphs = [path for path in graphs if path.name == "policy.onnx"][:1] or graphs
        files = [path for folder in reversed(folders) for path in sorted(folder.glob("*"))]
        torch = [path for path in files if path.suffix in _TORCH_SUFFIXES]
        if len(graphs) > 1:
            raise InputError(f"{source}: has several graphs. Name one, such as {graphs[0]}")
        if not graphs + torch:
            raise InputError(f"{source}: has no .onnx file, nor has exported/. Export the policy.")
        source = (graphs + torch)[0]
    if _is_torchscript(source):
        raise TorchScriptError(source)
    if source.suffix in _TORCH_SUFFIXES and source.is_file():
        raise InputError(
            f"{source}: is a PyTorch checkpoint, which is never opened here. "
            "Export it to ONNX with your trainer's play script."
        )
    return source


def find_readers(source: Path, graph: Path, context: ImportContext) -> list[ExportReader]:
    """Return a reader for each exported file, the most exact first.

    If `source` is an ONNX file and not a folder, only its own metadata is read.
    """
    folders = [source, source / "params", source / "io_descriptors"] if source.is_dir() else []
    if folders and source.resolve().name == "exported":
        folders += [source / ".." / name for name in ("params", "io_descriptors")]

    def read(kind: type[ExportReader], pattern: str) -> list[ExportReader]:
        paths = [path for folder in folders for path in sorted(folder.glob(pattern))]
        return [kind(path, _read_mapping(path), context) for path in paths[:1]]

    metadata = context.metadata
    return [
        *read(UnitreeReader, "deploy.yaml"),
        *read(isaac_lab.IsaacDescriptorReader, "*IO_descriptors.yaml"),
        *([MjlabReader(graph, metadata, context)] if "observation_names" in metadata else []),
        *read(isaac_lab.IsaacEnvReader, "env.yaml"),
        *read(isaac_lab.AgentYamlReader, "agent.yaml"),
    ]


def _read_mapping(path: Path) -> dict[str, object]:
    data = read_yaml(path, exported=True).data
    if not isinstance(data, dict):
        raise InputError(f"{path}: is empty or holds no keys. Copy it again, or remove it.")
    return data


def _is_torchscript(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False
