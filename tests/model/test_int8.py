import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from attnjax.model import int8, onnx_file

RANDOM = np.random.default_rng(0)
# Large and of one sign, which is what overflows the 16-bit sums of an integer product.
WEIGHTS = RANDOM.uniform(0.9, 1, (128, 8)).astype(np.float32) * np.float32([*range(8)])
ROWS = RANDOM.uniform(0.9, 1, (3, 128)).astype(np.float32)


@pytest.fixture
def two_products(tmp_path):
    matrices = {"embedding": np.eye(128, dtype=np.float32), "weights": WEIGHTS}
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "embedding"], ["embedded"]),
            helper.make_node("MatMul", ["embedded", "weights"], ["y"]),
        ],
        "two products",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 128])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 8])],
        [numpy_helper.from_array(value, name) for name, value in matrices.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    onnx_file.save(model, file := tmp_path / "exact" / "m.onnx")
    return file


def test_no_integer_reaches_a_product_so_no_cpu_can_saturate(two_products, tmp_path):
    rounded = int8.quantised(two_products).SerializeToString()
    onnx.checker.check_model(rounded, full_check=True)
    assert two_products.stat().st_size - len(rounded) > 0.6 * WEIGHTS.nbytes
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "as-run.onnx")
    onnxruntime.InferenceSession(rounded, options)
    as_run = onnx.load(tmp_path / "as-run.onnx").graph
    assert [node.op_type for node in as_run.node] == ["MatMul", "MatMul"]
    assert {tensor.data_type for tensor in as_run.initializer} == {onnx.TensorProto.FLOAT}
    widened = numpy_helper.to_array(next(t for t in as_run.initializer if t.name == "weights"))
    assert (np.abs(widened - WEIGHTS) <= WEIGHTS.max(axis=0) / 253).all()


def test_a_row_does_not_depend_on_its_batch_or_on_the_runtime(two_products):
    rounded = int8.quantised(two_products).SerializeToString()
    (alone,) = ReferenceEvaluator(rounded).run(None, {"x": ROWS[:1]})
    np.testing.assert_allclose(alone, ROWS[:1] @ WEIGHTS, rtol=1e-3)
    batch = ROWS * np.float32([[1], [1e4], [-1e4]])
    (together,) = onnxruntime.InferenceSession(rounded).run(None, {"x": batch})
    np.testing.assert_allclose(together[:1], alone, rtol=1e-5)


def test_weights_over_the_limit_lie_in_a_second_file_in_either_precision(two_products, tmp_path):
    assert list(two_products.parent.iterdir()) == [two_products]
    large, rounded = tmp_path / "large" / "m.onnx", tmp_path / "rounded" / "m.onnx"
    onnx_file.save(onnx.load(two_products), large, most_weight_bytes=10_000)
    onnx_file.save(int8.quantised(large), rounded, most_weight_bytes=10_000)
    for file in (large, rounded):
        assert file.stat().st_size < 10_000 < file.with_name("m.onnx.data").stat().st_size
        (found,) = onnxruntime.InferenceSession(file).run(None, {"x": ROWS})
        np.testing.assert_allclose(found, ROWS @ WEIGHTS, rtol=1e-3)
