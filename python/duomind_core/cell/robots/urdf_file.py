"""Reads the XML of a URDF or an SRDF, and expands xacro."""

from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from xml.etree import ElementTree
from xml.parsers import expat

from duomind_core.cell.robots.ros_packages import HOW_TO_POINT, Packages
from duomind_core.errors import InputError, require

MAX_BYTES = 16 * 2**20
_XACRO_LOCK = Lock()  # It keeps its state in globals.


def read_xml(path: Path, args: Mapping[str, str] | None = None) -> ElementTree.Element:
    """xacro runs a file's Python expressions, so it is used only if the suffix or `args` ask for it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it may be at most {MAX_BYTES // 2**20} MiB")
        is_xacro = args is not None or path.suffix.lower() == ".xacro"
        document = _parse(_expanded(path, args or {}) if is_xacro else path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    prefixes = {
        key[6:] for part in document.iter() for key, uri in part.items() if key[:6] == "xmlns:" and "xacro" in uri
    }
    if any(part.tag.partition(":")[0] in {"xacro", *prefixes} for part in document.iter()):
        raise InputError("holds xacro macros; to run them, end its name in .xacro, or give `args: {}`")
    if document.tag != "robot":
        raise InputError(f"its outermost element is <{document.tag}>, not <robot>")
    return document


def _parse(text: bytes) -> ElementTree.Element:
    """Without namespaces, as ROS reads it: files for Drake and Gazebo use prefixes that they never declare."""
    parser, tree = expat.ParserCreate(), ElementTree.TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise InputError(f"not XML: {error}") from None
    return tree.close()


def _expanded(path: Path, args: Mapping[str, str]) -> bytes:
    with require("urdf", "reading xacro"):
        import xacro
        from xacro import substitution_args
    packages = Packages(path)

    def find(package: str) -> str:
        """An unknown package stays a URI, so that each file in it is looked for as a plain URDF's would be."""
        return str(packages.folder(package) or f"package://{package}")

    def locate(name: str) -> str:
        """An included file, or one of YAML."""
        if not name.startswith("package://"):
            return str(beside_its_file(name))
        if (found := packages.file(name)) is None:
            raise InputError(f"no package {name.split('/')[2]!r} is known that has {name}; {HOW_TO_POINT}")
        return str(found)

    with _XACRO_LOCK:
        # Its own `find` needs an installed ROS 2.
        theirs, beside_its_file = substitution_args._eval_find, xacro.abs_filename_spec
        substitution_args._eval_find = substitution_args._eval_dict["find"] = find
        xacro.abs_filename_spec = locate
        try:
            return bytes(xacro.process_file(str(path.absolute()), mappings=dict(args)).toxml("utf-8"))
        except Exception as error:  # A file's expressions can raise anything.
            cause = error.exc if isinstance(getattr(error, "exc", None), InputError) else error  # type: ignore[attr-defined]
            place = f" in {xacro.filestack[-1]}" if xacro.filestack else ""
            raise InputError(f"xacro failed{place}: {' '.join(str(cause).split())}") from None
        finally:
            substitution_args._eval_find = substitution_args._eval_dict["find"] = theirs
            xacro.abs_filename_spec = beside_its_file
