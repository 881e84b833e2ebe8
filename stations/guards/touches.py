"""The `touches` station: routes by whether the change touches the given paths."""

from contracts.station import Station
from stations.support.inspection import Outcome, Paths, Request, find_match, project, route

STATION: Station[Paths, Request, Outcome] = Station(Paths, Request, Outcome, project, find_match, route)
