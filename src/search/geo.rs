//! Places on a sphere.

use crate::model::Result;
use crate::model::parse::Input;
use crate::model::value::Value;

const EARTH_METERS: f64 = 6_371_008.8;

#[derive(Clone, Copy)]
pub struct Point {
    pub lat: f64,
    pub lon: f64,
}

impl Point {
    /// `{ lat, lon }` or `"lat,lon"`.
    pub fn of(value: Value<'_>) -> Option<Self> {
        let (lat, lon) = match value {
            Value::Object(fields) => {
                let [lat, lon] = [b"lat", b"lon"].map(|name| fields.get(name)?.value().as_number());
                lat.zip(lon)?
            }
            _ => value
                .as_str()?
                .split_once(',')
                .and_then(|(lat, lon)| lat.trim().parse().ok().zip(lon.trim().parse().ok()))?,
        };
        (lat.abs() <= 90.0 && lon.abs() <= 180.0).then_some(Self { lat, lon })
    }

    pub fn parse(input: Input<'_>) -> Result<Self> {
        Self::of(input.value()).ok_or_else(|| {
            input.refuse(format_args!("must be {{ lat, lon }} or \"lat,lon\", within ±90 and ±180"))
        })
    }

    pub fn meters_to(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let across =
            self.lat.to_radians().cos() * other.lat.to_radians().cos() * haversine(other.lon - self.lon);
        2.0 * EARTH_METERS * (haversine(other.lat - self.lat) + across).sqrt().min(1.0).asin()
    }

    /// The cell of `length` letters that it lies in, as a number: at most 60 bits.
    pub fn geohash(self, length: u32) -> u64 {
        let scaled = |degrees: f64, span: f64| {
            (((degrees / span + 0.5) * f64::from(1 << 30)) as u64).min((1 << 30) - 1)
        };
        let (lon, lat) = (scaled(self.lon, 360.0), scaled(self.lat, 180.0));
        (0..30).rev().fold(0, |hash, bit| hash << 2 | (lon >> bit & 1) << 1 | lat >> bit & 1)
            >> (60 - 5 * length)
    }
}

const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";

/// From west to east, and from south to north.
#[cfg(feature = "tablestore")]
pub fn geohash_bounds(text: &str) -> [(f64, f64); 2] {
    let codes = text.bytes().filter_map(|letter| LETTERS.iter().position(|it| *it == letter));
    let mut bounds = [(-180.0, 180.0), (-90.0, 90.0)];
    for (at, bit) in codes.flat_map(|code| (0..5).rev().map(move |bit| code >> bit & 1)).enumerate() {
        let (low, high) = &mut bounds[at % 2];
        let middle = f64::midpoint(*low, *high);
        *(if bit == 1 { low } else { high }) = middle;
    }
    bounds
}

pub fn geohash_text(hash: u64, length: u32) -> Vec<u8> {
    (0..length).rev().map(|at| LETTERS[(hash >> (5 * at)) as usize & 31]).collect()
}

pub enum Shape {
    /// It crosses the date line if its left is east of its right.
    Box {
        top_left: Point,
        bottom_right: Point,
    },
    Circle {
        center: Point,
        meters: f64,
    },
    /// With its lowest and its highest latitude.
    Polygon(Vec<Point>, f64, f64),
}

impl Shape {
    /// Each edge takes the shorter way round, so longitudes here may run past ±180.
    pub fn polygon(mut corners: Vec<Point>) -> Self {
        for at in 1..corners.len() {
            let turns = ((corners[at].lon - corners[at - 1].lon) / 360.0 * (1.0 - f64::EPSILON)).round();
            corners[at].lon -= 360.0 * turns;
        }
        let latitudes = || corners.iter().map(|corner| corner.lat);
        let (south, north) = (latitudes().fold(90.0, f64::min), latitudes().fold(-90.0, f64::max));
        Self::Polygon(corners, south, north)
    }

    pub fn contains(&self, point: Point) -> bool {
        let mut twins = [0.0, 360.0, -360.0].into_iter().map(|turn| Point { lon: point.lon + turn, ..point });
        match self {
            Self::Box { top_left, bottom_right } => {
                let east = bottom_right.lon + if bottom_right.lon < top_left.lon { 360.0 } else { 0.0 };
                (bottom_right.lat..=top_left.lat).contains(&point.lat)
                    && twins.any(|it| (top_left.lon..=east).contains(&it.lon))
            }
            Self::Circle { center, meters } => {
                (point.lat - center.lat).abs().to_radians() * EARTH_METERS <= meters + 1.0
                    && center.meters_to(point) <= *meters
            }
            Self::Polygon(corners, south, north) => {
                (*south..=*north).contains(&point.lat) && twins.any(|twin| is_within(corners, twin))
            }
        }
    }
}

/// By the edges that a line to the east crosses. A point on an edge is within.
fn is_within(corners: &[Point], point: Point) -> bool {
    let mut is_inside = false;
    for (from, to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        let side =
            (to.lon - from.lon) * (point.lat - from.lat) - (to.lat - from.lat) * (point.lon - from.lon);
        let is_between =
            |value: f64, one: f64, other: f64| one.min(other) <= value && value <= one.max(other);
        if side == 0.0 && is_between(point.lat, from.lat, to.lat) && is_between(point.lon, from.lon, to.lon) {
            return true;
        }
        is_inside ^= (from.lat > point.lat) != (to.lat > point.lat) && (side > 0.0) == (to.lat > from.lat);
    }
    is_inside
}
