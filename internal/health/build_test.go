package health

import (
	"runtime/debug"
	"testing"
)

func TestVersionOfEachKindOfBuild(t *testing.T) {
	plugin := func(replacement *debug.Module) *debug.BuildInfo {
		return &debug.BuildInfo{
			Main: debug.Module{Path: "caddy", Version: "(devel)"},
			Deps: []*debug.Module{{Path: caddyPath, Version: "v2.11.9"}, {Path: modulePath, Version: "v1.2.0", Replace: replacement}},
		}
	}
	for name, c := range map[string]struct {
		info *debug.BuildInfo
		want string
	}{
		"go install":             {&debug.BuildInfo{Main: debug.Module{Path: modulePath, Version: "v1.1.0+dirty"}}, "v1.1.0+dirty"},
		"go install without git": {&debug.BuildInfo{Main: debug.Module{Path: modulePath, Version: "(devel)"}}, "unknown"},
		"xcaddy":                 {plugin(nil), "v1.2.0"},
		"xcaddy with a fork":     {plugin(&debug.Module{Path: "example.com/fork", Version: "v1.3.0"}), "v1.3.0"},
		"xcaddy with a path":     {plugin(&debug.Module{Path: "../checkout", Version: "(devel)"}), "unknown"},
	} {
		if got := versionOf(c.info, modulePath); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
