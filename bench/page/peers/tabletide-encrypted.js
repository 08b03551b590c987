import { connect as connectWith } from "./tabletide.js";

/** @returns {Promise<import("../store.js").Peer>} */
export const connect = () => connectWith({ encryptionKey: new Uint8Array(32).fill(7) });
