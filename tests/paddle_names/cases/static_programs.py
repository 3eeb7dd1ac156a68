"""Programs, executors, scopes and saving."""

import numpy as np
from case_registry import case


def model(paddle, t):
    x = t.floats(3, 4)
    return x, paddle.static.nn.fc(x, 2)


@case(
    "paddle.static.Program program_guard default_main_program default_startup_program Variable",
    "paddle.static.Executor global_scope scope_guard name_scope device_guard cpu_places",
    "paddle.static.create_parameter create_global_var",
    "paddle.CPUPlace",
)
def programs_and_scopes(paddle, t):
    static = paddle.static
    main, startup, scope = static.Program(), static.Program(), static.Scope()
    with static.program_guard(main, startup), static.name_scope("a"), static.device_guard("cpu"):
        are_default = [
            static.default_main_program() == main,
            static.default_startup_program() == startup,
        ]
        first = paddle.nn.initializer.Constant(2)
        weight = static.create_parameter([1], "float32", "w", default_initializer=first)
        total = static.create_global_var([1], 5, "float32", persistable=True, name="total")
        x = static.data("x", [None, 1])
        paddle.assign(total + paddle.sum(static.data("x", [None, 1]) * weight), total)
    executor, feed = static.Executor(paddle.CPUPlace()), {"x": np.ones((3, 1), "float32")}
    with static.scope_guard(scope):
        executor.run(startup)
        steps = [executor.run(main, feed, [total, "w"])]
        static.global_scope().var("w").get_tensor().set(np.float32([10]), static.cpu_places(1)[0])
    steps.append(executor.run(main, feed, ["total"], scope=scope, return_numpy=False))
    block = main.global_block()
    return [
        are_default,
        steps,
        static.global_scope().find_var("total") is None,
        scope.find_var("total").get_tensor()._get_dims(),
        sorted(each.name for each in main.list_vars() if each.persistable),
        [isinstance(x, static.Variable), "x" in block.vars, block.has_var("y"), main.num_blocks],
    ]


@case("paddle.static.auc ctr_metric_bundle accuracy")
def metrics_that_count(paddle, t):
    static = paddle.static
    score, label = static.data("score", [None, 1]), static.data("label", [None, 1], "int64")
    both = paddle.concat([1 - score, score], axis=1)
    fetches, counts = [static.accuracy(both, label)], []
    for steps in (2, 0):
        *areas, own = static.auc(both, label, num_thresholds=7, slide_steps=steps)
        fetches += [paddle.cast(area, "float32") for area in areas]
        counts += own
    counts += static.ctr_metric_bundle(score, paddle.cast(label, "float32"))
    executor, results = t.start(), []
    for _ in range(4):
        feed = {"score": t.rng.rand(9, 1).astype("float32"), "label": t.rng.randint(0, 2, (9, 1))}
        results.append([float(np.ravel(x)[0]) for x in executor.run(feed=feed, fetch_list=fetches)])
    return [results, [np.ravel(t.value(x.name)) for x in counts], [x.name for x in counts[:4]]]


@case(
    "paddle.static.save load load_program_state set_program_state",
    "paddle.save load",
)
def saving_variables(paddle, t):
    static, (_, y) = paddle.static, model(paddle, t)
    main, executor, seen = static.default_main_program(), t.start(), []

    def check_and_spoil():
        seen.extend(executor.run(feed=t.feed, fetch_list=[y]))
        static.set_program_state(main, {name: t.value(name) + 1 for name in t.parameter_names()})

    static.save(main, "saved/model")
    paddle.save(main.state_dict("param"), "saved/own.pdparams")
    check_and_spoil()
    check_and_spoil()
    static.load(main, "saved/model", executor)
    check_and_spoil()
    static.set_program_state(main, static.load_program_state("saved/model"))
    check_and_spoil()
    main.set_state_dict(paddle.load("saved/own.pdparams"))
    check_and_spoil()
    return seen


@case(
    "paddle.static.save_inference_model load_inference_model normalize_program",
    "paddle.static.serialize_program serialize_persistables save_to_file",
    "paddle.static.deserialize_program deserialize_persistables load_from_file",
)
def inference_models(paddle, t):
    static, (x, y) = paddle.static, model(paddle, t)
    main, executor = static.default_main_program(), t.start()
    static.save_inference_model("saved/model", x, y, executor)
    static.save_to_file("program", static.serialize_program([x], [y]))
    weights = static.serialize_persistables([x], [y], executor)
    seen = executor.run(static.normalize_program(main, [x], [y]), t.feed, [y.name])
    with static.scope_guard(static.Scope()):
        program, feeds, fetches = static.load_inference_model("saved/model", executor)
        seen += executor.run(program, {feeds[0]: t.feed[x.name]}, fetches)
    with static.scope_guard(static.Scope()):
        program = static.deserialize_program(static.load_from_file("program"))
        static.deserialize_persistables(program, weights, executor)
        seen += executor.run(program, t.feed, [y.name])
    return seen


@case("paddle.static.CompiledProgram BuildStrategy")
def compiled_program(paddle, t):
    static, loss = paddle.static, paddle.mean(model(paddle, t)[1] ** 2)
    paddle.optimizer.SGD(0.1).minimize(loss)
    program = static.CompiledProgram(static.default_main_program(), static.BuildStrategy())
    executor = t.start()
    return [executor.run(program, t.feed, [loss]) for _ in range(2)]


@case("paddle.static.InputSpec")
def input_spec(paddle, t):
    spec = paddle.static.InputSpec
    own, taken = spec([None, 3], "int64", "ids"), spec.from_tensor(t.floats(3, 4), "x")
    return [
        [
            own.shape,
            own.name,
            own == spec([-1, 3], "int64", "ids"),
            own == spec([-1, 3], name="ids"),
        ],
        [taken.shape, taken.name, taken.unbatch().shape, taken.batch(5).shape],
        spec.from_numpy(np.zeros((2, 1), "float32")).shape,
    ]
