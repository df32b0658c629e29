"""Message classes for the protobuf library, which parses schemas, specs and single records."""

import os
from functools import cache
from typing import Any

from graphfeed.remote.secrets import without_secrets
from graphfeed.remote.url import StorageOptions, Url, as_location

DTYPES = {  # the number of each of NumPy's dtypes among TensorFlow's
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "string": 7,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}
_SPELLED = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "HALF"}
ENUMS = {
    "DataType": {
        "DT_INVALID": 0,
        **{f"DT_{_SPELLED.get(name, name.upper())}": number for name, number in DTYPES.items()},
    },
    "GraphType": {"UNDEFINED": 0, "FULL": 1, "SUBGRAPH": 2, "RANDOM_WALKS": 3},
    "Strategy": {"TOP_K": 0, "RANDOM_UNIFORM": 1, "RANDOM_WEIGHTED": 2, "LATEST_K": 3},
}
# Each field is number:name:type. A type behind * is repeated, and behind % a map from strings.
MESSAGES = {
    "BytesList": "1:value:*bytes",
    "FloatList": "1:value:*float",
    "Float64List": "1:value:*double",
    "Int64List": "1:value:*int64",
    "Values": "1:bytes_list:BytesList 2:float_list:FloatList 3:int64_list:Int64List",
    "Features": "1:feature:%Values",
    "Example": "1:features:Features",
    "GraphSchema": "1:context:Context 2:node_sets:%NodeSet 3:edge_sets:%EdgeSet 4:info:Info",
    "Info": "1:graph_type:GraphType 2:root_set:*string",
    "Context": "1:features:%Feature 2:metadata:Metadata",
    "NodeSet": "1:description:string 2:features:%Feature 3:context:*string 4:metadata:Metadata",
    "EdgeSet": "1:description:string 2:features:%Feature 3:source:string 4:target:string "
    "5:context:*string 6:metadata:Metadata",
    "Feature": "1:description:string 2:dtype:DataType 3:shape:Shape 4:source:string",
    "Shape": "2:dim:*Dim 3:unknown_rank:bool",
    "Dim": "1:size:int64 2:name:string",
    "Metadata": "1:extra:*Pair 2:filename:string 3:cardinality:int64",
    "Pair": "1:key:string 2:value:string",
    "SamplingSpec": "1:seed_op:SeedOp 2:sampling_ops:*SamplingOp 3:symmetric_link_seed_op:SeedOp",
    "SeedOp": "1:op_name:string 2:node_set_name:string",
    "SamplingOp": "1:op_name:string 2:input_op_names:*string 3:edge_set_name:string "
    "4:sample_size:int32 5:strategy:Strategy",
    "Subgraph": "1:sample_id:bytes 2:seed_node_id:bytes 3:nodes:*Node 4:features:Features "
    "5:boundary:*Node",
    "Node": "1:id:bytes 2:features:Features 3:outgoing_edges:*Edge 4:node_set_name:string",
    "Edge": "1:neighbor_id:bytes 2:features:Features 4:edge_set_name:string 5:edge_index:int64",
    "GraphFeature": "1:nodes:%Nodes 2:edges:%Edges 3:root:Root",
    "Nodes": "1:nids:IDs 2:features:AglFeatures",
    "Edges": "1:eids:IDs 2:csr:CSR 4:n1_name:string 5:n2_name:string 6:features:AglFeatures",
    "CSR": "1:indptr:Int64List 2:nbrs_indices:Int64List",
    "IDs": "1:str:BytesList 2:u64:Int64List 3:inum:int32",
    "AglFeatures": "1:dfs:%Dense 2:sp_kvs:%SparseKV 3:sp_ks:%SparseK",
    "Dense": "1:dim:int32 2:f32s:FloatList 3:f64s:Float64List 4:i64s:Int64List 5:raws:BytesList",
    "SparseKV": "1:lens:Int64List 2:keys:Int64List 3:f32s:FloatList 4:f64s:Float64List "
    "5:i64s:Int64List",
    "SparseK": "1:lens:Int64List 2:i64s:Int64List 3:raws:BytesList",
    "Root": "1:nidx:OneItem 2:eidx:OneItem 3:subgraph:MultiItems",
    "OneItem": "1:idx:int64 2:name:string",
    "MultiItems": "1:is_node:bool 2:indices:%Int64List",
}


@cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    file = descriptor_pb2.FileDescriptorProto(name="graphfeed.proto", package="graphfeed")
    for name, values in ENUMS.items():
        enum = file.enum_type.add(name=name)
        for value, number in values.items():
            enum.value.add(name=value, number=number)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in fields.split():
            tag, field_name, kind = field.split(":")
            _add_field(message, int(tag), field_name, kind)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


def _add_field(message: Any, number: int, name: str, kind: str) -> None:
    """Describe a field, whose `kind` is as in `MESSAGES`."""
    field = message.field.add(name=name, number=number)
    type_name = kind.lstrip("*%")
    field.label = field.LABEL_OPTIONAL if kind == type_name else field.LABEL_REPEATED
    if kind.startswith("%"):  # a map is a repeated message of a key and a value
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, 1, "key", "string")
        _add_field(entry, 2, "value", type_name)
        field.type_name = entry.name
    elif type_name in MESSAGES or type_name in ENUMS:
        field.type_name = type_name
    else:
        field.type = getattr(field, f"TYPE_{type_name.upper()}")
        if kind in ("*float", "*double", "*int64"):
            field.options.packed = True


def new(name: str) -> Any:
    """An empty message."""
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"graphfeed.{name}"))()


def load(name: str, given: Any, storage_options: StorageOptions = None) -> Any:
    """A message from the path of a text file, from bytes, or from another library's message."""
    from google.protobuf import message, text_format

    result = new(name)
    is_file = isinstance(given, str | os.PathLike | Url)
    if is_file:
        given = as_location(given, storage_options)
    try:
        if is_file:
            text = given.read_text("utf-8-sig")
            return text_format.Parse(text, result, allow_unknown_extension=True)
        result.ParseFromString(given if isinstance(given, bytes) else given.SerializeToString())
    except (text_format.ParseError, message.DecodeError, UnicodeDecodeError) as error:
        source = given if is_file else "the message"
        reason = without_secrets(str(error), "", {})  # it quotes the line
        raise ValueError(f"{source} is not a valid {name}: {reason}") from None
    return result
