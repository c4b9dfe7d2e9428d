//! Throughput by size, and latency by percentile.

use crate::cases::{SIZES, size_name};
use crate::table::Outcome;
use anyhow::Result;
use plotters::prelude::*;
use std::path::Path;

type Line = (&'static str, Vec<(usize, f64)>);

fn draw(path: &Path, title: &str, unit: &str, steps: &[String], lines: &[Line]) -> Result<()> {
    let values = || lines.iter().flat_map(|(_, points)| points.iter().map(|&(_, value)| value));
    let (Some(low), Some(high)) = (values().reduce(f64::min), values().reduce(f64::max)) else { return Ok(()) };
    let canvas = SVGBackend::new(path, (860, 480)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut builder = ChartBuilder::on(&canvas);
    builder.caption(title, ("sans-serif", 20)).margin(24).x_label_area_size(30).y_label_area_size(70);
    let mut chart = builder.build_cartesian_2d(0..steps.len() - 1, (low / 1.5..high * 1.5).log_scale())?;
    chart
        .configure_mesh()
        .x_labels(steps.len())
        .x_label_formatter(&|&step| steps[step].clone())
        .y_desc(unit)
        .max_light_lines(1)
        .draw()?;
    for (index, (label, points)) in lines.iter().enumerate() {
        let style = Palette99::pick(index).stroke_width(2);
        let series = chart.draw_series(LineSeries::new(points.iter().copied(), style).point_size(3))?;
        series.label(*label).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    let is_rising = lines[0].1.first().map(|point| point.1) < lines[0].1.last().map(|point| point.1);
    let corner = if is_rising { SeriesLabelPosition::UpperLeft } else { SeriesLabelPosition::LowerLeft };
    chart.configure_series_labels().position(corner).background_style(WHITE.mix(0.9)).draw()?;
    Ok(canvas.present()?)
}

pub fn write(directory: &Path, outcomes: &[Outcome]) -> Result<()> {
    let mut lines: Vec<Line> = Vec::new();
    for outcome in outcomes.iter().filter(|outcome| outcome.case.title.starts_with("IPC throughput")) {
        let step = SIZES.iter().position(|&size| size == outcome.case.size).unwrap_or(0);
        for (index, contender) in outcome.case.contenders.iter().enumerate() {
            let point = outcome.median(index, "rate").map(|rate| (step, rate / 1e6));
            match lines.iter_mut().find(|(label, _)| *label == contender.label) {
                Some((_, points)) => points.extend(point),
                None => lines.push((contender.label, Vec::from_iter(point))),
            }
        }
    }
    draw(
        &directory.join("throughput.svg"),
        "IPC throughput by size",
        "million messages a second",
        &SIZES.map(size_name),
        &lines,
    )?;
    let Some(paced) = outcomes.iter().find(|outcome| outcome.case.title.starts_with("IPC round trip at")) else {
        return Ok(());
    };
    let points = |index| {
        (0..)
            .zip(["p50", "p99", "p999"])
            .filter_map(|(step, figure)| Some((step, paced.median(index, figure)? / 1e3)))
            .collect()
    };
    let lines = Vec::from_iter(
        paced.case.contenders.iter().enumerate().map(|(index, contender)| (contender.label, points(index))),
    );
    draw(
        &directory.join("latency.svg"),
        &paced.case.title,
        "microseconds",
        &["p50", "p99", "p99.9"].map(String::from),
        &lines,
    )
}
