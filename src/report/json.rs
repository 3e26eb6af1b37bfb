//! Both reports as JSON.

use std::collections::BTreeMap;

use serde_core::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value, json};

use super::{Advice, Line, Nest, NestRoute, Route, Verdict};
use super::{Dependence, Dependences, Explanation, LoopExplanation, Reference, Statement};

/// `{"kernels": [{"name": …, "dependences": […], …}]}`
pub fn dependences_json(kernels: &[Dependences]) -> String {
    document(kernels.iter().map(Graph))
}

/// `{"kernels": [{"name": …, "compile_ms": …, "loops": […], …}]}`
pub fn explanations_json(kernels: &[Explanation]) -> String {
    document(kernels.iter().map(|kernel| {
        json!({
            "name": kernel.name,
            "compile_ms": kernel.compile_time.as_micros() as f64 / 1e3,
            "nests": kernel.nests.iter().map(nest).collect::<Value>(),
            "guards": kernel.guards,
            "call": kernel.call.as_ref().map(route),
            "call_bytes": kernel.call_bytes,
            "call_cycles": kernel.call_cycles.map(f64::round),
            "loops": kernel.loops.iter().map(explained_loop).collect::<Value>(),
        })
    }))
}

fn line(line: &Line) -> Value {
    json!({"file": line.file, "line": line.line, "column": line.column, "text": line.text})
}

fn nest(nest: &Nest) -> Value {
    let rounded = |number: f64| (number * 1e4).round() / 1e4;
    let verdict = |verdict: &Verdict| {
        json!({
            "loops": verdict.loops.iter().map(|it| line(&it.0)).collect::<Value>(),
            "statements": verdict.statements.iter().map(line).collect::<Value>(),
            "form": verdict.form,
            "lanes": verdict.lanes,
            "cycles": verdict.cycles.map(rounded),
            "limit": verdict.limit,
            "lane_by_lane": verdict.lane_by_lane,
            "reason": verdict.reason,
        })
    };
    let advice = |advice: &Advice| {
        json!({
            "change": advice.change,
            "places": advice.places.iter().map(line).collect::<Value>(),
            "constant": advice.constant.as_ref().map(|(name, value)| format!("{name}={value}")),
            "gain": rounded(advice.gain),
            "text": advice.text,
        })
    };
    json!({
        "file": nest.header.file,
        "line": nest.header.line,
        "verdicts": nest.verdicts.iter().map(verdict).collect::<Value>(),
        "advice": nest.advice.iter().map(advice).collect::<Value>(),
    })
}

fn route(route: &Route) -> Value {
    let nest = |nest: &NestRoute| json!({"line": nest.line, "version": nest.version, "failed": nest.failed});
    let nests: Value = route.nests.iter().map(nest).collect();
    let bypassed = route.bypassed.iter().map(|(line, why)| json!({"line": line, "reason": why}));
    let bypassed: Value = bypassed.collect();
    json!({"version": route.version, "failed": route.failed, "nests": nests, "bypassed": bypassed})
}

fn document(kernels: impl Iterator<Item = impl Serialize>) -> String {
    let document = BTreeMap::from([("kernels", kernels.collect::<Vec<_>>())]);
    serde_json::to_string_pretty(&document).expect("every key is a string") + "\n"
}

struct Graph<'a>(&'a Dependences);

impl Serialize for Graph<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kernel, mut map) = (self.0, serializer.serialize_map(None)?);
        map.serialize_entry("name", &kernel.name)?;
        map.serialize_entry("complete", &kernel.complete)?;
        map.serialize_entry("statements", &OneByOne(&kernel.statements, statement))?;
        map.serialize_entry("dependences", &OneByOne(&kernel.dependences, dependence))?;
        map.serialize_entry("assumes_disjoint", &kernel.assumes_disjoint)?;
        map.serialize_entry("assumes", &kernel.assumes)?;
        map.end()
    }
}

/// A list whose items become values only as they are written. A value is ten times its text.
struct OneByOne<'a, T>(&'a [T], fn(&T) -> Value);

impl<T> Serialize for OneByOne<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(self.1))
    }
}

fn statement(statement: &Statement) -> Value {
    json!({
        "label": statement.label,
        "file": statement.file,
        "line": statement.line,
        "text": statement.text,
        "parent": statement.parent,
        "reads": statement.reads,
        "writes": statement.writes,
    })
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
    let declined = explained
        .declined
        .iter()
        .map(|it| json!({"pass": it.pass, "kind": it.kind, "reason": it.reason}));
    let vector = explained.vector.as_ref();
    json!({
        "file": explained.file,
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
        "declined": declined.collect::<Value>(),
        "one_thread": explained.one_thread,
    })
}
