"""Converts between generated classes and a registry's schemas, which are descriptors in base64 or .proto text."""

import base64
import importlib
import importlib.util
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from guardian.codecs.registry import Entry, Schema
from guardian.errors import GuardianError

_ROOT = "guardian-root.proto"
_COMPILE_TIMEOUT = 60
# Registries have these files built in, so no schema lists them as references. The values are Python packages.
_BUILT_IN = {
    "google/protobuf/": ("google.protobuf.", "protobuf"),
    "google/type/": ("google.type.", "googleapis-common-protos"),
    "confluent/": ("confluent_kafka.schema_registry.confluent.", "'confluent-kafka[protobuf]'"),
}
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([\w/]+\.proto)["']""")
# Java's serializer may spell a map out as this message, which protoc refuses.
_MAP_ENTRY = re.compile(r"(\bmessage\s+(\w+)\s*\{)\s*option\s+map_entry\s*=\s*true\s*;")


def is_message_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Message) and value is not Message


def schema_of(file: Any) -> Schema:
    """A generated file's descriptor, as Confluent's serializer registers it."""
    schemas: dict[str, Schema] = {}

    def convert(file: Any) -> Schema:
        if file.name not in schemas:
            imports = [each for each in file.dependencies if not each.name.startswith(tuple(_BUILT_IN))]
            text = base64.b64encode(file.serialized_pb).decode()
            schemas[file.name] = Schema(text, {each.name: convert(each) for each in imports})
        return schemas[file.name]

    return convert(file)


def deserialize(schema: str) -> FileDescriptorProto | None:
    """None for .proto text, which some registries give even when asked for a descriptor."""
    try:
        return FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    except ValueError:
        return None


def build_classes(entry: Entry, names: Iterable[str]) -> dict[str, type[Message]]:
    """The classes of these messages, in a pool of their own, so that versions of a schema do not clash."""
    files: dict[str, FileDescriptorProto] = {}
    for name, schema in [*entry.references.items(), (_ROOT, entry.text)]:
        file = deserialize(schema)
        for each in file.dependency if file else _IMPORT.findall(schema):
            _add_built_in(each, files)
        files[name] = file = file or _compile(name, schema, files.values())
        file.name = name
    pool: Any = DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return {name: GetMessageClass(pool.FindMessageTypeByName(name)) for name in names}


def _add_built_in(name: str, files: dict[str, FileDescriptorProto]) -> None:
    for folder, (prefix, package) in _BUILT_IN.items():
        if name not in files and (found := re.fullmatch(rf"{folder}([\w/]+)\.proto", name)):
            try:
                module = importlib.import_module(f"{prefix}{found[1].replace('/', '.')}_pb2")
            except ImportError:
                raise _lacking(f"a schema imports {name}", package) from None
            file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
            for each in file.dependency:
                _add_built_in(each, files)
            file.name = name
            files[name] = file


def _compile(name: str, text: str, imports: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    """Run protoc in a folder that holds only this text, so that neither a name nor an import leads out of it."""
    if not importlib.util.find_spec("grpc_tools"):
        raise _lacking("the registry gives schemas as .proto text", "grpcio-tools")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _ROOT).write_text(_MAP_ENTRY.sub(r"\1", text), "utf-8")
        Path(folder, "in").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in", "-oout", _ROOT]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_TIMEOUT)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GuardianError(f"protoc could not compile a schema: {error}") from None
        if done.returncode:
            raise ValueError(done.stderr.decode(errors="replace").replace(_ROOT, name).strip()[:300])
        file = FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]
    map_entries, messages = {found[2] for found in _MAP_ENTRY.finditer(text)}, [*file.message_type]
    for message in messages:
        messages += message.nested_type
        if message.name in map_entries:
            message.options.map_entry = True
    return file


def _lacking(what: str, package: str) -> GuardianError:
    return GuardianError(f"{what}; give Protobuf the generated classes, or `pip install {package}`")
