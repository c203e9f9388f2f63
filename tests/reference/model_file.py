"""A reader of regression forests that knows only what docs/model-format.md says."""

import json
import math
import struct
import zipfile


def read_arrays(listing, content):
    for entry in listing:
        dtype, n_items = entry["dtype"], math.prod(entry["shape"])
        size = math.ceil(n_items / 8) if dtype == "|b1" else n_items * entry["planes"]
        part, content = content[:size], content[size:]
        if dtype == "|b1":
            yield [part[item // 8] >> (7 - item % 8) & 1 for item in range(n_items)]
        elif dtype == "<f8":
            yield [struct.unpack("<d", part[item::n_items])[0] for item in range(n_items)]
        else:
            numbers = [int.from_bytes(part[item::n_items], "little") for item in range(n_items)]
            yield [-(number + 1) // 2 if number % 2 else number // 2 for number in numbers]


def read_state(path):
    with zipfile.ZipFile(path) as archive:
        text, content = archive.read("dendrum.json"), archive.read("arrays.bin")
    arrays = list(read_arrays(json.loads(text)["arrays"], content))
    header = json.loads(
        text, object_hook=lambda one: arrays[one["$array"]] if "$array" in one else one
    )
    return header["model"]["$model"]["state"]


def numbers(fractions, weights, groups):
    plain = iter(fractions["plain"])
    scaled = zip(fractions["numerators"], fractions["misses"], strict=True)
    for weight, group in zip(weights, groups, strict=True):
        if scale := fractions["scales"][group]:
            numerator, miss = next(scaled)
            [bits] = struct.unpack("q", struct.pack("d", numerator / (weight * scale)))
            yield struct.unpack("d", struct.pack("q", bits + miss))[0]
        else:
            yield next(plain)


def picked(table, picks):
    singles = iter(table[len(table) - picks.count(0) :])
    return (table[pick - 1] if pick else next(singles) for pick in picks)


def read_trees(trees):
    """Each tree as a list of nodes: a leaf's value, or a branch's test and its left child."""
    cuts, records, features = trees["cuts"], trees["records"], trees["cuts"]["feature"]
    thresholds = numbers(cuts["threshold"], [1] * len(features), features)
    tests = picked(list(zip(features, thresholds, strict=True)), cuts["picks"])
    values = numbers(records["values"], records["weight"], [0] * len(records["weight"]))
    values, missing_left = picked(list(values), records["picks"]), iter(trees["missing_left"])
    nodes, n_branches = [], 0
    for is_branch in trees["is_branch"]:
        nodes.append(
            (*next(tests), next(missing_left), 2 * n_branches + 1) if is_branch else next(values)
        )
        n_branches += is_branch
        if len(nodes) > 2 * n_branches:
            yield nodes
            nodes, n_branches = [], 0


def predict(state, row):
    positions, found = iter(state["trees"]["positions"]), []
    for nodes in read_trees(state["trees"]):
        cells, node = list(row), nodes[0]
        for feature, column in enumerate(state["columns"]):
            if column["kind"] == "categorical" and not column["ordered"]:
                places = {code: next(positions) for code in range(len(column["levels"]))}
                place = places.get(row[feature], -1)
                cells[feature] = math.nan if place == -1 else place
        while isinstance(node, tuple):
            feature, threshold, missing_left, left = node
            goes_left = missing_left if math.isnan(cells[feature]) else cells[feature] <= threshold
            node = nodes[left + (not goes_left)]
        found.append(node)
    return sum(found) / len(found)
