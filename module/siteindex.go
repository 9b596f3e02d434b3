package module

import (
	"slices"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// siteIndex has things by the site that they stand in.
type siteIndex[T any] struct {
	byServer map[*caddyhttp.Server][]T
	// byHost has under "" what stands at every host of a server.
	byHost map[serverHost][]T
}

type serverHost struct {
	server *caddyhttp.Server
	host   string
}

func (x *siteIndex[T]) add(at place, item T) {
	if x.byServer == nil {
		x.byServer = map[*caddyhttp.Server][]T{}
		x.byHost = map[serverHost][]T{}
	}
	x.byServer[at.server] = append(x.byServer[at.server], item)
	for _, host := range at.hostsOrAny() {
		key := serverHost{at.server, host}
		x.byHost[key] = append(x.byHost[key], item)
	}
}

// near returns what a request could pass as well as a place.
func (x *siteIndex[T]) near(at place) []T {
	if len(at.hosts) == 0 {
		return x.byServer[at.server]
	}
	return slices.Concat(x.byHost[serverHost{at.server, at.hosts[0]}], x.byHost[serverHost{at.server, ""}])
}
