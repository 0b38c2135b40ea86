"""Families of Arrow types, by their ids."""

import pyarrow as pa

#: For each view of text or bytes, the plain type that holds its values.
UNVIEWED = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
DICTIONARY_IDS = {pa.dictionary(pa.int8(), pa.null()).id}
#: Types in which several rows may refer to one value.
SHARING_IDS = {*UNVIEWED, *DICTIONARY_IDS, pa.run_end_encoded(pa.int16(), pa.null()).id}
SHARING_IDS |= {pa.list_view(pa.null()).id, pa.large_list_view(pa.null()).id}


def contains(kind: pa.DataType, type_ids: set[int]) -> bool:
    """Whether a type, or any nested in it, is one of those."""
    if isinstance(kind, pa.BaseExtensionType):
        return contains(kind.storage_type, type_ids)
    return kind.id in type_ids or any(contains(kind.field(i).type, type_ids) for i in range(kind.num_fields))
