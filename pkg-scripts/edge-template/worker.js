export { TabletideShard, default } from "tabletide/edge";
