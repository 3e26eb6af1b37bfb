//! Both reports as JSON.

use serde_json::{Map, Value, json};

use super::{Dependence, Dependences, Explanation, LoopExplanation, Reference};

/// `{"kernels": [{"name": …, "dependences": […], …}]}`
pub fn dependences_json(kernels: &[Dependences]) -> String {
    document(kernels.iter().map(|kernel| {
        let statements = kernel.statements.iter().map(|statement| {
            json!({
                "label": statement.label,
                "line": statement.line,
                "text": statement.text,
                "parent": statement.parent,
                "reads": statement.reads,
                "writes": statement.writes,
            })
        });
        json!({
            "name": kernel.name,
            "complete": kernel.complete,
            "statements": statements.collect::<Value>(),
            "dependences": kernel.dependences.iter().map(dependence).collect::<Value>(),
            "assumes_disjoint": kernel.assumes_disjoint,
            "assumes": kernel.assumes,
        })
    }))
}

/// `{"kernels": [{"name": …, "compile_ms": …, "loops": […], …}]}`
pub fn explanations_json(kernels: &[Explanation]) -> String {
    document(kernels.iter().map(|kernel| {
        json!({
            "name": kernel.name,
            "compile_ms": kernel.compile_time.as_micros() as f64 / 1e3,
            "guards": kernel.guards,
            "loops": kernel.loops.iter().map(explained_loop).collect::<Value>(),
        })
    }))
}

fn document(kernels: impl Iterator<Item = Value>) -> String {
    format!("{:#}\n", json!({"kernels": kernels.collect::<Value>()}))
}

fn dependence(dependence: &Dependence) -> Value {
    let end =
        |end: &Reference| json!({"line": end.line, "text": end.text, "statement": end.statement});
    let witness = dependence.witness.as_ref().map(|witness| {
        let sizes = witness.sizes.iter().map(|(name, value)| (name.clone(), json!(value)));
        json!({
            "sizes": sizes.collect::<Map<_, _>>(),
            "from": witness.from,
            "to": witness.to,
            "element": witness.element,
            "text": witness.text,
        })
    });
    json!({
        "kind": dependence.kind.name(),
        "on": dependence.on,
        "from": end(&dependence.from),
        "to": end(&dependence.to),
        "level": dependence.level,
        "direction": dependence.direction.iter().map(|along| along.symbol()).collect::<Value>(),
        "distance": dependence.distance,
        "symbolic_distance": dependence.symbolic_distance,
        "proven": dependence.proven,
        "test": dependence.test,
        "witness": witness,
        "vanishes_if": dependence.vanishes_if,
        "role": dependence.role.map(|role| role.name()),
        "on_cycle": dependence.on_cycle,
    })
}

fn explained_loop(explained: &LoopExplanation) -> Value {
    let accesses = explained.accesses.iter().map(|access| {
        json!({
            "line": access.line,
            "text": access.text,
            "store": access.store,
            "mode": access.mode.name(),
            "note": access.note,
        })
    });
    let remarks = explained.remarks.iter().map(|(pass, text)| json!({"pass": pass, "text": text}));
    let vector = explained.vector.as_ref();
    json!({
        "line": explained.line,
        "var": explained.var,
        "depth": explained.depth,
        "vectorized": vector.is_some(),
        "backend": explained.backend,
        "bits": vector.map_or(0, |vector| vector.bits),
        "lanes": vector.map_or(1, |vector| vector.lanes),
        "unroll": vector.map_or(1, |vector| vector.unroll),
        "transforms": explained.transforms(),
        "remarks": remarks.collect::<Value>(),
        "accesses": accesses.collect::<Value>(),
        "reason": explained.reason,
        "cycles": explained.cycles,
        "help": explained.help,
        "one_thread": explained.one_thread,
    })
}
