"""Generated models for TFLite's detection operators."""

import numpy as np
from flatbuffers import flexbuffers

from tflite_cases import case
from tflite_writer import FLOAT32, INT32


@case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", "float32")
def suppression(draft):
    count = draft.between(1, 60)
    corners = draft.values([count, 2], 0, 2)
    boxes = np.hstack([corners, corners + draft.values([count, 2], 0.5, 2)])
    boxes = np.where(draft.random.random([count, 1]) < 0.3, np.roll(boxes, 2, axis=1), boxes)
    inputs = [draft.graph.input(boxes, FLOAT32), draft.input([count], 0, 1)]
    inputs += [
        draft.integers(draft.between(1, 30)),
        draft.pick(0.2, 0.5, 0.9),
        draft.pick(0.0, 0.4),
    ]
    if draft.operator.endswith("V4"):
        draft.add(inputs, [INT32, INT32])
    else:
        draft.add([*inputs, draft.pick(0.0, 0.2, 0.5)], [INT32, FLOAT32, INT32])


@case("TFLite_Detection_PostProcess", "float32, uint8")
def post_process(draft):
    count, classes, is_regular = draft.between(80, 200), draft.between(3, 20), draft.flip()
    settings = {
        "num_classes": classes,
        # Few enough to be found, since LiteRT leaves the rest of its outputs unwritten.
        "max_detections": draft.between(1, 8),
        "max_classes_per_detection": 1 if is_regular or draft.is_quantized else draft.between(1, 3),
        "use_regular_nms": is_regular,
        "nms_score_threshold": draft.pick(0.0, 0.3),
        "nms_iou_threshold": draft.pick(0.1, 0.5),
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
        **draft.pick({}, {"detections_per_class": draft.between(1, 3)}),
    }
    anchors = np.hstack([draft.values([count, 2], 0, 1), draft.values([count, 2], 0.1, 0.4)])
    inputs = [
        draft.input([1, count, 4 if draft.is_quantized else draft.pick(4, 6)]),
        draft.input([1, count, classes + draft.flip()], 0, 1),
        draft.graph.constant(anchors, draft.encoding(0, 1)),
    ]
    outputs = draft.add(inputs, [FLOAT32] * 4, bytes(flexbuffers.Dumps(settings)))
    draft.graph.outputs = [outputs[index] for index in draft.random.permutation(4)]
