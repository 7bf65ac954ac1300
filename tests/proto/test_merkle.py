import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto import merkle
from firsthand_proto.errors import FormatError, VerificationError
from support.tools import CORPUS

LEAVES = [merkle.leaf_hash(b"%d" % number) for number in range(300)]
TREE = merkle.MemoryTree(LEAVES)
two_sizes = st.lists(st.integers(1, len(LEAVES)), min_size=2, max_size=2).map(sorted)


def defined_root(leaves):
    """RFC 6962 section 2.1, to the letter."""
    if len(leaves) <= 1:
        return leaves[0] if leaves else merkle.EMPTY_ROOT
    split = max(2**power for power in range(20) if 2**power < len(leaves))
    return merkle.node_hash(defined_root(leaves[:split]), defined_root(leaves[split:]))


def spoiled(proof):
    yield [*proof, bytes(32)]
    for place in range(len(proof)):
        yield [*proof[:place], bytes(32), *proof[place + 1 :]]
        yield [*proof[:place], *proof[place + 1 :]]


@given(st.lists(st.integers(0, 40), max_size=7))
def test_a_tree_stored_in_batches_has_the_defined_root(batches):
    stored, size = {}, 0

    def read(nodes):
        return [stored[node] for node in nodes]

    for batch in batches:
        for level, index, value in merkle.new_nodes(size, LEAVES[size : size + batch], read):
            assert (level, index) not in stored
            stored[level, index] = value
        size += batch
        assert merkle.root_hash(size, read) == defined_root(LEAVES[:size])


@given(two_sizes)
def test_only_the_true_inclusion_proof_verifies(sizes):
    index, size = sizes[0] - 1, sizes[1]
    proof, root = merkle.inclusion_proof(index, size, TREE.read), defined_root(LEAVES[:size])
    merkle.verify_inclusion(index, size, LEAVES[index], proof, root)
    for wrong in spoiled(proof):
        with pytest.raises(VerificationError):
            merkle.verify_inclusion(index, size, LEAVES[index], wrong, root)
    with pytest.raises(VerificationError):
        merkle.verify_inclusion(index + 1, size, LEAVES[index], proof, root)


@given(two_sizes)
def test_only_the_true_consistency_proof_verifies(sizes):
    proof = merkle.consistency_proof(*sizes, TREE.read)
    old_root, new_root = (defined_root(LEAVES[:size]) for size in sizes)
    merkle.verify_consistency(*sizes, proof, old_root, new_root)
    wrong_roots = [(proof, bytes(32), new_root), (proof, old_root, bytes(32))]
    for wrong in [*wrong_roots, *((other, old_root, new_root) for other in spoiled(proof))]:
        with pytest.raises(VerificationError):
            merkle.verify_consistency(*sizes, *wrong)


@pytest.mark.parametrize("prove", [merkle.inclusion_proof, merkle.consistency_proof])
def test_a_proof_in_a_huge_tree_takes_one_small_read(prove):
    reads = []
    prove(12345, 2**40 - 1, lambda nodes: reads.append(len(nodes)) or [bytes(32)] * len(nodes))
    assert len(reads) == 1 and reads[0] <= 80
    with pytest.raises(FormatError):
        prove(6, 5, TREE.read)


@pytest.mark.corpus
def test_public_vectors():
    files = sorted((CORPUS / "public/merkle").rglob("*.json"))
    assert len(files) >= 200
    for file in files:
        vector = json.loads(file.read_text())
        assert fails(vector) == vector["wantErr"], file


def fails(vector):
    hashes = {
        name: base64.b64decode(vector.get(name) or "") for name in ("root", "root1", "root2", "leafHash")
    }
    proof = [base64.b64decode(value) for value in vector["proof"] or []]
    try:
        if "size1" in vector:
            merkle.verify_consistency(
                vector["size1"], vector["size2"], proof, hashes["root1"], hashes["root2"]
            )
        else:
            merkle.verify_inclusion(
                vector["leafIdx"], vector["treeSize"], hashes["leafHash"], proof, hashes["root"]
            )
    except VerificationError:
        return True
    return False
