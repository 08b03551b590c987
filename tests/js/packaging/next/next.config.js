// By default, a build asks the npm registry for advisories.
export default { experimental: { agentUpgrade: false } };
