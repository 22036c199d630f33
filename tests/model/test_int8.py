import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from attnjax.model import int8

RANDOM = np.random.default_rng(0)
# Large and of one sign, which is what overflows the 16-bit sums of an integer product.
WEIGHTS = RANDOM.uniform(0.9, 1, (128, 8)).astype(np.float32) * np.float32([*range(8)])
ROWS = RANDOM.uniform(0.9, 1, (3, 128)).astype(np.float32)


def two_products():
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
    return model.SerializeToString()


def test_no_integer_reaches_a_product_so_no_cpu_can_saturate(tmp_path):
    rounded = int8.quantised(two_products())
    onnx.checker.check_model(rounded, full_check=True)
    assert len(two_products()) - len(rounded) > 0.6 * WEIGHTS.nbytes
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "as-run.onnx")
    onnxruntime.InferenceSession(rounded, options)
    as_run = onnx.load(tmp_path / "as-run.onnx").graph
    assert [node.op_type for node in as_run.node] == ["MatMul", "MatMul"]
    assert {tensor.data_type for tensor in as_run.initializer} == {onnx.TensorProto.FLOAT}
    widened = numpy_helper.to_array(next(t for t in as_run.initializer if t.name == "weights"))
    assert (np.abs(widened - WEIGHTS) <= WEIGHTS.max(axis=0) / 253).all()


def test_a_row_does_not_depend_on_its_batch_or_on_the_runtime():
    rounded = int8.quantised(two_products())
    (alone,) = ReferenceEvaluator(rounded).run(None, {"x": ROWS[:1]})
    np.testing.assert_allclose(alone, ROWS[:1] @ WEIGHTS, rtol=1e-3)
    batch = ROWS * np.float32([[1], [1e4], [-1e4]])
    (together,) = onnxruntime.InferenceSession(rounded).run(None, {"x": batch})
    np.testing.assert_allclose(together[:1], alone, rtol=1e-5)
