//! Accessors and assertions for a JSON report, which use only its documented keys.

use std::ops::Deref;

use serde_json::Value;

/// A JSON report.
#[derive(Clone, Debug, PartialEq)]
pub struct Report(pub Value);

impl Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// An integer, whether JSON has it as a number or as a decimal string.
#[track_caller]
pub fn int(value: &Value) -> i128 {
    let number = value
        .as_i64()
        .map(i128::from)
        .or_else(|| value.as_str()?.parse().ok());
    number.unwrap_or_else(|| panic!("{value} is not an integer"))
}

/// The `estimate_ns` of an object, which must claim no bound.
#[track_caller]
pub fn estimate(object: &Value) -> i128 {
    assert_eq!(object.get("bound_ns"), Some(&Value::Null), "{object}");
    int(&object["estimate_ns"])
}

/// Returns an object's `bound_ns`, or its `estimate_ns` if it has no bound.
#[track_caller]
pub fn bound_or_estimate(object: &Value) -> i128 {
    match object.get("estimate_ns") {
        Some(_) => estimate(object),
        None => int(&object["bound_ns"]),
    }
}

/// Any number.
#[track_caller]
pub fn float(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The items of an array.
#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .unwrap_or_else(|| panic!("{value} is not an array"))
}

/// Converts a counter value to a time by a segment's line.
pub fn time_at(segment: &Value, counter: i128) -> i128 {
    let shift = int(&segment["line_shift"]);
    int(&segment["ns_ref"])
        + (((counter - int(&segment["counter_ref"])) * int(&segment["line_mult"])
            + (1 << (shift - 1)))
            >> shift)
}

/// Fails unless `text`, or any JSON as text, has all the `parts` in it.
#[track_caller]
pub fn assert_mentions(text: &(impl ToString + ?Sized), parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}

impl Report {
    /// Parses a report.
    #[track_caller]
    pub fn parse(bytes: &[u8]) -> Self {
        Self(
            serde_json::from_slice(bytes)
                .unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(bytes))),
        )
    }

    /// The check with this id.
    pub fn check(&self, id: &str) -> &Value {
        items(&self["checks"])
            .iter()
            .find(|check| check["id"] == id)
            .expect("every check is listed")
    }

    /// The segments of a clock's first model.
    #[track_caller]
    pub fn segments(&self, clock: &str) -> &[Value] {
        let model = items(&self["models"])
            .iter()
            .find(|model| model["clock"] == clock);
        items(
            &model.unwrap_or_else(|| panic!("no model of {clock}: {}", self.digest()))["segments"],
        )
    }

    /// The events of a kind.
    pub fn events(&self, kind: &str) -> Vec<&Value> {
        items(&self["events"])
            .iter()
            .filter(|event| event["kind"] == kind)
            .collect()
    }

    /// The only event of a kind.
    #[track_caller]
    pub fn event(&self, kind: &str) -> &Value {
        let events = self.events(kind);
        assert_eq!(events.len(), 1, "expected one {kind}: {}", self.digest());
        events[0]
    }

    /// The first finding with `phrase` in it.
    #[track_caller]
    pub fn finding(&self, phrase: &str) -> &Value {
        let finding = items(&self["findings"])
            .iter()
            .find(|finding| finding.to_string().contains(phrase));
        finding.unwrap_or_else(|| panic!("no finding mentions {phrase:?}: {}", self.digest()))
    }

    /// The finding with this code.
    #[track_caller]
    pub fn coded(&self, code: &str) -> &Value {
        let mut findings = items(&self["findings"]).iter();
        let finding = findings.find(|finding| finding["code"] == code);
        finding.unwrap_or_else(|| panic!("no finding is {code}: {}", self.digest()))
    }

    /// Fails unless the warnings and failures have just these codes, in any order.
    #[track_caller]
    pub fn assert_faults(&self, codes: &[&str]) {
        let faults = items(&self["findings"]).iter();
        let faults = faults.filter(|finding| finding["severity"] != "info");
        let mut found: Vec<&str> = faults.filter_map(|own| own["code"].as_str()).collect();
        let mut expected = codes.to_vec();
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected, "{}", self.digest());
        assert_eq!(self["verdict"] == "pass", codes.is_empty());
    }

    /// The names of the programs that moved a clock, in the order in which they were first seen.
    pub fn authors(&self) -> Vec<&str> {
        let authors = items(&self["authors"]).iter();
        authors.filter_map(|own| own["name"].as_str()).collect()
    }

    /// Fails unless these checks have passed.
    #[track_caller]
    pub fn assert_passed(&self, ids: &[&str]) {
        assert!(
            ids.iter().all(|id| self.check(id)["status"] == "pass"),
            "expected {ids:?} to pass: {}",
            self.digest()
        );
    }

    /// Fails unless just these checks fail and warn, for one root cause between them.
    #[track_caller]
    pub fn assert_only(&self, failed: &[&str], warned: &[&str]) {
        let with = |status: &str| -> Vec<&Value> {
            items(&self["checks"])
                .iter()
                .filter(|check| check["status"] == status)
                .map(|check| &check["id"])
                .collect()
        };
        assert!(
            with("fail") == failed && with("warn") == warned,
            "expected {failed:?} to fail, {warned:?} to warn: {}",
            self.digest()
        );
        let verdict = if !failed.is_empty() {
            "fail"
        } else if !warned.is_empty() {
            "warn"
        } else {
            "pass"
        };
        assert_eq!(self["verdict"], verdict);
        let faults = items(&self["findings"])
            .iter()
            .filter(|finding| finding["severity"] != "info")
            .count();
        assert_eq!(faults, usize::from(verdict != "pass"), "{}", self.digest());
    }

    /// Fails unless the verdict is `pass`.
    #[track_caller]
    pub fn assert_healthy(&self) {
        self.assert_only(&[], &[]);
    }

    /// What a failed assertion should show.
    pub fn digest(&self) -> String {
        let lines = ["checks", "events", "findings", "authors", "cpus"]
            .into_iter()
            .flat_map(|key| items(&self[key]).iter().take(12));
        lines.fold(self["capture"].to_string(), |digest, line| {
            format!("{digest}\n{line}")
        })
    }
}
