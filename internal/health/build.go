package health

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

const (
	modulePath = "github.com/bonafide-webhooks/caddy-bonafide"
	caddyPath  = "github.com/caddyserver/caddy/v2"

	unknownVersion = "unknown"
)

// Build says which binary a gateway runs.
type Build struct {
	// Version is this module's. It is "unknown" if Go recorded none, as when xcaddy builds from a path.
	Version string `json:"version"`
	Caddy   string `json:"caddy"`
	Go      string `json:"go"`
	// FileTime is when the binary was written, which tells builds without a version apart.
	FileTime time.Time `json:"file_time,omitzero"`
}

func (b Build) String() string {
	return fmt.Sprintf("bonafide_webhooks %s, Caddy %s, %s", b.Version, b.Caddy, b.Go)
}

// runningBuild is read at the start, since an upgrade replaces the file before the process.
var runningBuild = readBuild()

func readBuild() Build {
	build := Build{Version: unknownVersion, Caddy: unknownVersion, Go: runtime.Version()}
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Version = versionOf(info, modulePath)
		build.Caddy = versionOf(info, caddyPath)
	}
	path, err := os.Executable()
	if err != nil {
		return build
	}
	if file, err := os.Stat(path); err == nil {
		build.FileTime = file.ModTime().UTC().Truncate(time.Second)
	}
	return build
}

// versionOf returns the version of a module's code: that of its replacement, if it has one.
func versionOf(info *debug.BuildInfo, path string) string {
	for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if module.Path != path {
			continue
		}
		if module.Replace != nil {
			module = module.Replace
		}
		if module.Version != "" && module.Version != "(devel)" {
			return module.Version
		}
	}
	return unknownVersion
}
