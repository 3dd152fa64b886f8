"""Message classes as protoc makes them, in a pool of their own."""

import tempfile
from pathlib import Path

import grpc_tools
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_tools import protoc

from tests.services.cluster import unique

MONEY_FILE = f"shop/{unique('money')}.proto"  # It becomes a subject, which parallel runs must not share.
SOURCES = {
    MONEY_FILE: """
        syntax = "proto3";
        package shop;
        message Money { string currency = 1; int64 cents = 2; }
    """,
    "shop/order.proto": """
        syntax = "proto3";
        // message Commented { }
        package shop;
        import "MONEY_FILE";
        import "google/protobuf/timestamp.proto";
        option java_package = "message Quoted {";
        message Order {
          int64 id = 1;
          string message = 2;
          Money total = 3;
          google.protobuf.Timestamp at = 4;
          map<string, string> tags = 5;
          enum State { NEW = 0; PAID = 1; }
          State state = 6;
          /* } */
          message Line { string sku = 1; int32 count = 2; double price = 3; }
          repeated Line lines = 7;
        }
        message Refund { oneof target { int64 id = 1; string sku = 2; } }
    """.replace("MONEY_FILE", MONEY_FILE),
    "shop/legacy.proto": """
        syntax = "proto2";
        package shop;
        message Legacy { optional Part part = 1; message Part { required int32 id = 1; } }
    """,
}


def _compile():
    well_known = Path(grpc_tools.__file__).with_name("_proto")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop").mkdir()
        for name, text in SOURCES.items():
            Path(folder, name).write_text(text)
        options = [f"-I{folder}", f"-I{well_known}", "--include_imports", f"-o{folder}/out"]
        assert protoc.main(["protoc", *options, *SOURCES]) == 0
        files = FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file
    pool = DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool


_POOL = _compile()
Money, Order, Line, Refund, Legacy = (
    GetMessageClass(_POOL.FindMessageTypeByName(f"shop.{name}"))
    for name in ("Money", "Order", "Order.Line", "Refund", "Legacy")
)
ORDER = Order(
    id=7, total={"currency": "EUR", "cents": 950}, at={"seconds": 5}, tags={"a": "b"}, lines=[{"sku": "pen"}]
)
