"""The `has_change` station: routes by whether anything has changed."""

from contracts.station import NoOptions, Station
from stations.support.inspection import Outcome, Request, find_match, project, route

STATION: Station[NoOptions, Request, Outcome] = Station(NoOptions, Request, Outcome, project, find_match, route)
