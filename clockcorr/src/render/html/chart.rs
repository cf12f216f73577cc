//! Line and point charts as inline SVG.
//!
//! A plotting crate would fix colours and sizes. Here the style sheet colours everything, and only
//! the data stretches with the page, so that text stays readable on a phone.

use std::fmt::Write;

use maud::{Markup, html};

use crate::base::arithmetic::round;

/// The data's coordinates are whole numbers up to this.
const GRID: f64 = 2000.0;

pub struct ChartAxis {
    label: String,
    min: f64,
    max: f64,
    is_logarithmic: bool,
    /// Tick labels are in multiples of this.
    unit: f64,
    /// Ticks are at least this many units apart.
    least_step: f64,
}

/// The least and the greatest finite value, or zeros if there is none.
fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let finite = values.into_iter().filter(|value| value.is_finite());
    finite
        .map(|value| (value, value))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        .unwrap_or_default()
}

impl ChartAxis {
    /// An axis that extends past the values at both ends, by `margin` times their range.
    pub fn linear(label: &str, values: impl IntoIterator<Item = f64>, margin: f64) -> Self {
        let (min, max) = extent(values);
        let margin = if max > min { (max - min) * margin } else { 1.0 };
        Self {
            label: label.to_owned(),
            min: min - margin,
            max: max + margin,
            is_logarithmic: false,
            unit: 1.0,
            least_step: 0.0,
        }
    }

    /// An axis for things that are numbered from 0 to `last`.
    pub fn numbering(label: &str, last: u16) -> Self {
        Self {
            least_step: 1.0,
            ..Self::linear(label, [-0.5, f64::from(last) + 0.5], 0.0)
        }
    }

    /// An axis for nanoseconds, labelled in the unit that suits them. It includes zero.
    pub fn of_time(label: &str, values_ns: impl IntoIterator<Item = f64>) -> Self {
        let axis = Self::linear(label, values_ns.into_iter().chain([-1.0, 1.0]), 0.08);
        let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
        let (unit, name) = units
            .into_iter()
            .find(|unit| axis.max.max(-axis.min) >= 3.0 * unit.0)
            .unwrap_or((1.0, "ns"));
        Self {
            label: format!("{label} ({name})"),
            unit,
            ..axis
        }
    }

    pub fn logarithmic(label: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (min, max) = extent(values.into_iter().map(f64::log10));
        let (min, max) = ((min - 0.05).floor(), (max + 0.05).ceil());
        Self {
            label: label.to_owned(),
            min,
            max,
            is_logarithmic: true,
            unit: 1.0,
            least_step: 1.0,
        }
    }

    /// The position of a value along the axis, clamped to between 0 and 1.
    fn place(&self, value: f64) -> f64 {
        let value = if self.is_logarithmic {
            value.log10()
        } else {
            value
        };
        let along = (value - self.min) / (self.max - self.min);
        if along.is_nan() {
            0.0
        } else {
            along.clamp(0.0, 1.0)
        }
    }

    /// About five round values, as percentages along the axis and labels.
    fn ticks(&self) -> Vec<(f64, String)> {
        let (min, max) = (self.min / self.unit, self.max / self.unit);
        let rough = ((max - min) / 6.0).max(self.least_step);
        let decade = rough.log10().floor();
        let steps = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * 10f64.powf(decade));
        let step = steps
            .into_iter()
            .find(|&step| step >= rough)
            .unwrap_or(rough);
        let decimals = usize::try_from(round(-step.log10().floor()))
            .unwrap_or(0)
            .min(9);
        let tick = |index: i64| {
            let value = index as f64 * step;
            let label = match self.is_logarithmic {
                true if (-3.0..=4.0).contains(&value) => {
                    format!(
                        "{:.*}",
                        usize::try_from(round(-value)).unwrap_or(0),
                        10f64.powf(value)
                    )
                }
                true => format!("1e{value}"),
                false if value.abs() >= 1e6 => format!("{value:.1e}"),
                false => format!("{value:.decimals$}"),
            };
            (100.0 * (value - min) / (max - min), label)
        };
        (round((min / step).ceil())..=round((max / step).floor()))
            .take(12)
            .map(tick)
            .collect()
    }
}

pub struct Chart {
    x: ChartAxis,
    y: ChartAxis,
    /// The CSS class and the SVG data of each path.
    paths: Vec<(String, String)>,
    legend: Vec<(String, String)>,
    /// The position of each mark in percent of the x axis, and its label, from left to right.
    marks: Vec<(f64, String)>,
}

impl Chart {
    pub fn new(x: ChartAxis, y: ChartAxis) -> Self {
        Self {
            x,
            y,
            paths: Vec::new(),
            legend: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Draws each of `lines` in the style of `class`. A line of one point is a dot.
    pub fn draw<L: AsRef<[(f64, f64)]>>(
        &mut self,
        class: &str,
        name: &str,
        lines: impl IntoIterator<Item = L>,
    ) {
        let mut data = String::new();
        for line in lines {
            for (index, &(x, y)) in line.as_ref().iter().enumerate() {
                let (x, y) = (GRID * self.x.place(x), GRID * (1.0 - self.y.place(y)));
                let _ = if index == 0 {
                    write!(data, "M{x:.0} {y:.0}h.1")
                } else {
                    write!(data, "L{x:.0} {y:.0}")
                };
            }
        }
        if !data.is_empty() {
            self.paths.push((class.to_owned(), data));
            if !name.is_empty() {
                self.legend.push((class.to_owned(), name.to_owned()));
            }
        }
    }

    /// Draws a vertical line with a label.
    pub fn mark(&mut self, x: f64, label: &str) {
        let place = 100.0 * self.x.place(x);
        let index = self.marks.partition_point(|(other, _)| *other <= place);
        self.marks.insert(index, (place, label.to_owned()));
    }

    /// Gives one label to each group of marks that are too close for a label each. Returns the
    /// position, the label, and for a mixed group the names that go into the legend.
    fn mark_labels(&self) -> Vec<(f64, String, Option<String>)> {
        /// The width of the longest label, in percent of a plot on a phone.
        const ROOM: f64 = 26.0;
        let (mut labels, mut rest) = (Vec::new(), &self.marks[..]);
        while let Some((first, name)) = rest.first() {
            let group;
            (group, rest) = rest.split_at(rest.partition_point(|(place, _)| place - first < ROOM));
            let mut names: Vec<&str> = group.iter().map(|(_, name)| name.as_str()).collect();
            names.sort_unstable();
            names.dedup();
            labels.push(match (group.len(), names.len()) {
                (1, _) => (*first, name.clone(), None),
                (count, 1) => (*first, format!("{count} x {name}"), None),
                (count, _) => (*first, format!("{count} events"), Some(names.join(", "))),
            });
        }
        labels
    }

    pub fn figure(&self, title: &str, how_to_read: &str) -> Markup {
        let percent = |place: f64| format!("{place:.1}%");
        let labels = self.mark_labels();
        html! {
            figure {
                h3 { (title) }
                div.axis { (self.y.label) }
                div.plot {
                    svg role="img" aria-label=(title) {
                        @for (place, label) in self.y.ticks() {
                            @let y = percent(100.0 - place);
                            line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
                            text x="-6" y=(y) dy="4" text-anchor="end" { (label) }
                        }
                        @for (place, label) in self.x.ticks() {
                            line.grid x1=(percent(place)) x2=(percent(place)) y1="0" y2="100%" {}
                            text x=(percent(place)) y="100%" dy="16" text-anchor="middle" {
                                (label)
                            }
                        }
                        svg viewBox={ "0 0 " (GRID) " " (GRID) } preserveAspectRatio="none" {
                            @for (class, data) in &self.paths { path class=(class) d=(data) {} }
                        }
                        @for (place, _) in &self.marks {
                            line.event x1=(percent(*place)) x2=(percent(*place)) y1="0" y2="100%" {}
                        }
                        @for (place, label, _) in &labels {
                            text.event x=(percent(*place)) y="-5" text-anchor="middle" { (label) }
                        }
                    }
                }
                div.axis.x { (self.x.label) }
                div.legend {
                    @for (class, name) in &self.legend {
                        span { svg { path class=(class) d="M2 6h24" {} } (name) }
                    }
                    @for (_, label, names) in &labels {
                        @if let Some(names) = names { span.warn { (label) ": " (names) } }
                    }
                }
                figcaption { (how_to_read) }
            }
        }
    }
}
