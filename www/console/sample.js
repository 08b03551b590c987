// Sample tables, from vega-datasets.

/** @type {(file: string) => Promise<Record<string, any>[]>} */
async function fetchRows(file) {
  const response = await fetch(`../data/${file}`);
  if (!response.ok) throw new Error(`${file} could not be fetched: the server answered ${response.status}`);
  return response.json();
}

/** @type {import("tabletide").Tables} */
export const SAMPLE_TABLES = {
  movies: {
    key: { genre: "string", id: "integer" },
    maxVersions: 5,
    searchIndexes: {
      main: {
        fields: {
          title: { type: "text", analyzer: "english" },
          director: "text",
          genre: "keyword",
          rated: "keyword",
          score: "number",
        },
      },
    },
  },
  flights: {
    key: { origin: "string", id: "integer" },
    maxVersions: 5,
    indexes: { byDestination: { key: ["destination", "delay"] } },
  },
};

/** @returns {Promise<Record<string, import("tabletide").Row[]>>} By table. */
export async function fetchSample() {
  const [movies, flights] = await Promise.all(["movies.json", "flights-10k.json"].map(fetchRows));
  return {
    movies: movies.map((movie, id) => ({
      genre: movie["Major Genre"] ?? "Unknown",
      id,
      title: movie.Title?.toString(),
      director: movie.Director ?? undefined,
      rated: movie["MPAA Rating"] ?? undefined,
      score: movie["IMDB Rating"] ?? undefined,
      released: new Date(`${movie["Release Date"]} 00:00 UTC`),
    })),
    flights: flights.map((flight, id) => ({
      ...flight,
      id,
      date: new Date(`${flight.date.replaceAll("/", "-").replace(" ", "T")}Z`),
    })),
  };
}
