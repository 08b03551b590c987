// Geometry for the model, by other methods than the engine's.

const radians = (degrees) => (degrees * Math.PI) / 180;
const eastOf = (lon, start) => (lon - start + 720) % 360;

/** Rounded to a millimetre, so that points that mirror each other tie. */
export function meters(from, to) {
  const [one, other] = [from, to].map(({ lat, lon }) => [
    Math.cos(radians(lat)) * Math.cos(radians(lon)),
    Math.cos(radians(lat)) * Math.sin(radians(lon)),
    Math.sin(radians(lat)),
  ]);
  const chord = Math.hypot(...one.map((part, at) => part - other[at]));
  return Math.round(2000 * 6_371_008.8 * Math.asin(chord / 2)) / 1000;
}

export const isInBox = ({ lat, lon }, { topLeft, bottomRight }) =>
  lat <= topLeft.lat &&
  lat >= bottomRight.lat &&
  eastOf(lon, topLeft.lon) <= eastOf(bottomRight.lon, topLeft.lon);

/** For a triangle that is less than 180 degrees wide. */
export function isInTriangle(point, corners) {
  const x = ({ lon }) => eastOf(lon, corners[0].lon - 180);
  const sides = corners.map((from, at) => {
    const to = corners[(at + 1) % 3];
    return (x(to) - x(from)) * (point.lat - from.lat) - (to.lat - from.lat) * (x(point) - x(from));
  });
  return sides.every((side) => side > 0) || sides.every((side) => side < 0);
}

export function geohash({ lat, lon }, precision) {
  const axes = [
    { value: lon, middle: 0, half: 180 },
    { value: lat, middle: 0, half: 90 },
  ];
  let bits = "";
  while (bits.length < 5 * precision) {
    const axis = axes[bits.length % 2];
    const isHigh = axis.value >= axis.middle;
    axis.half /= 2;
    axis.middle += isHigh ? axis.half : -axis.half;
    bits += +isHigh;
  }
  return bits.replace(/.{5}/g, (five) => "0123456789bcdefghjkmnpqrstuvwxyz"[parseInt(five, 2)]);
}
